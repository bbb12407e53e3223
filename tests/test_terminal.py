"""What `aqcfa run` shows, in a pipe and on a terminal."""

import os
import re
import signal
import subprocess
from contextlib import suppress

import pytest
from examples import AQCFA, command, with_config
from toy_cluster import SNAKEFILE, WORK, StandIns, needs_a_posix_shell

from aqcfa.study.running.pace import Pace, duration

TINY = {"factors": 2, "correlations": 0.4, "categories": 3, "distributions": "normal"}
TINY |= {"sample_sizes": 200, "replications": 2, "estimators": "dwls", "claims": None}


def test_the_time_left_goes_by_each_rules_mean():
    pace = Pace({"generate": 2, "fit": 100, "report": 1}, now=0)
    for job, (rule, start, end) in enumerate(
        [("generate", 0, 1)] * 2 + [("fit", 1, 11)] * 2 + [("fit", 11, 21)] * 2
    ):
        assert pace.seconds_left(start) is None or job == 5
        pace.start(job, rule, start)
        pace.finish(job, end)
    assert pace.seconds_left(21) == (96 * 10 + 1) / 2  # on two cores
    assert pace.account(21) == "6 of 103 jobs done, about 8 min left"
    assert list(map(duration, [5, 3599, 7500])) == ["5 s", "1 h 0 min", "2 h 5 min"]


def test_a_pipe_gets_a_few_lines_with_the_findings_and_failures_in_full(tmp_path):
    with_config(tmp_path, TINY)
    printed = command(tmp_path, "run", "-n")
    assert re.search(r"^fit +1$", printed, re.MULTILINE)
    assert len(printed.splitlines()) < 20

    (tmp_path / "results").mkdir()
    (obstacle := tmp_path / "results/data").touch()
    printed = command(tmp_path, "run", "--cores", "1", succeeds=False)
    assert printed.count("Failed: Simulating f2_r0.4_c3_normal_n200") == 1
    assert "results/data" in printed
    assert "The run did not finish" in printed
    obstacle.unlink()

    printed = command(tmp_path, "run", "--cores", "1")
    assert len(printed.splitlines()) < 15
    progress, _, closing = printed.partition("What was found")
    assert re.search(r"(\d) of \1 jobs done in", progress)
    assert "All 2 fits converged" in closing
    assert "report.html" in closing
    assert "Reason: " in max(tmp_path.glob(".snakemake/log/*")).read_text()
    assert command(tmp_path, "run").endswith(f"Nothing to be done. What was found{closing}")
    assert "Unlocked" in command(tmp_path, "run", "--unlock")


def test_a_terminal_gets_one_bar_and_an_interrupt_no_traceback(tmp_path):
    termios = pytest.importorskip("termios")
    screen, device = os.openpty()
    termios.tcsetwinsize(device, (24, 80))
    with subprocess.Popen(
        [*AQCFA, "run", "--cores", "1"], cwd=with_config(tmp_path, TINY), stdout=device,
        stderr=device, start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:  # fmt: skip
        os.close(device)
        shown = b""
        while b"| 1 of" not in shown:
            shown += os.read(screen, 1000)
        os.killpg(run.pid, signal.SIGINT)
        with suppress(OSError):  # how Linux says that the terminal is closed
            while more := os.read(screen, 1000):
                shown += more
    os.close(screen)
    assert run.returncode != 0
    assert shown.count(b"jobs done\r\n") + shown.count(b"left\r\n") <= 1
    assert b"The run was interrupted" in shown
    assert b"Traceback" not in shown


@needs_a_posix_shell
def test_what_slurm_says_reaches_the_user(tmp_path):
    attempts = {"a": [{"queue": ["RUNNING", "TIMEOUT"]}, {"queue": ["COMPLETED"]}]}
    slurm = StandIns(tmp_path / "slurm", attempts=attempts, refusals={"b": "QOSMaxMemoryPerJob"})
    config = {"names": ["a", "b"], "bundled": True, "hurried": True}
    (tmp_path / "Snakefile").write_text(f"config.update({config!r})\n{SNAKEFILE}")
    (tmp_path / "work.py").write_text(WORK)
    printed = command(
        tmp_path, "run", "--snakefile=Snakefile", "--executor=slurm", "--jobs=9", "--keep-going",
        "--slurm-init-seconds-before-status-checks=1", succeeds=False, **slurm.environment,
    )  # fmt: skip
    assert "asks for 4 min and 400 MB" in printed
    assert "is submitted again with 8 min" in printed
    assert "QOSMaxMemoryPerJob" in printed.partition("1 submission(s) did not finish")[2]
    assert "2 of 5 jobs done" in printed
    assert "Select jobs" not in printed
