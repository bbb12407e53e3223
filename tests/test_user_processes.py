"""A user's function that changes the directory, hangs or crashes, and a run that is killed."""

import signal
import subprocess
import sys
import time
from contextlib import suppress

import pandas as pd
import psutil
import pytest
from examples import AQCFA, study, tabulate_in_process, with_config

from aqcfa.errors import ConfigError
from aqcfa.study.report.opening import findings
from aqcfa.study.report.sources import read_simulation

DESIGN = {"factors": 2, "correlations": 0.4, "categories": 3, "distributions": "normal"}
DESIGN |= {"sample_sizes": 100, "claims": None, "estimators": "mine.py:fit"}
PREAMBLE = """
import os, re, subprocess, sys
import pandas as pd

def start_grandchild(**options):
    grandchild = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"], **options)
    with open("pids", "a") as file:
        print(os.getpid(), grandchild.pid, file=file)

def hang_holding_the_gil():
    re.match("(a*)*b", "a" * 40)
"""
FAULTY_ESTIMATOR = """
os.chdir("..")

def fit(model, data):
    with open("calls", "a") as file:
        file.write(".")
    call_count = os.path.getsize("calls")
    if call_count == 2:
        start_grandchild()
        os._exit(3)
    if call_count == 3:
        start_grandchild(start_new_session=True)
        hang_holding_the_gil()
    os.chdir("..")
    return pd.DataFrame({"lhs": ["F1"], "op": "=~", "rhs": "y1", "std": 0.6})
"""
HANGING_ESTIMATOR = """
def fit(model, data):
    start_grandchild(start_new_session=True)
    hang_holding_the_gil()
"""
requires_signals = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def wait_until(predicate, timeout):
    deadline = time.monotonic() + timeout
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@requires_signals
def test_chdir_has_no_effect_and_a_crash_or_hang_fails_one_replication(tmp_path, monkeypatch):
    (directory := tmp_path / "project").mkdir()
    monkeypatch.chdir(directory)
    (directory / "mine.py").write_text(PREAMBLE + FAULTY_ESTIMATOR)
    plan = tabulate_in_process(study(**DESIGN, replications=5, timeout=3))
    assert list(tmp_path.iterdir()) == [directory]
    fits = pd.read_parquet("results/fits.parquet")
    assert fits.status.tolist() == ["converged", "failed", "failed", "converged", "converged"]
    assert fits.message[1:3].tolist() == [
        "Replication 2: The function's process exited with 3.",
        "Replication 3: The function exceeded timeout=3 seconds.",
    ]
    assert pd.read_csv("results/tables/failures.csv").cause.tolist() == ["a crash", "a timeout"]
    pids = list(map(int, (directory / "pids").read_text().split()))
    assert len(pids) == 4
    wait_until(lambda: not any(map(is_running, pids)), timeout=10)
    text = " ".join(findings(read_simulation(plan.output, None), None, None, []))
    assert "failed on 2 data sets" in text
    assert "replication 2 of f2_r0.4_c3_normal_n100" in text


def test_a_hang_on_import_stops_the_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(PREAMBLE + "hang_holding_the_gil()")
    with pytest.raises(ConfigError, match=r"Cannot load mine\.py:fit.*timeout=0\.2 seconds"):
        tabulate_in_process(study(**DESIGN, replications=1, timeout=0.2))


@requires_signals
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_no_descendant_outlives_the_run(tmp_path, signal_name):
    with_config(tmp_path, DESIGN | {"replications": 2})
    (tmp_path / "mine.py").write_text(PREAMBLE + HANGING_ESTIMATOR)
    pid_file = tmp_path / "pids"
    with subprocess.Popen([*AQCFA, "run", "--cores=1"], cwd=tmp_path) as run:
        descendants = []
        try:
            wait_until(lambda: pid_file.exists() and pid_file.read_text(), timeout=300)
            descendants = psutil.Process(run.pid).children(recursive=True)
            assert len(descendants) == 4  # worker, supervisor, function and grandchild
            run.send_signal(getattr(signal, signal_name))
            assert run.wait(timeout=30) != 0
            wait_until(lambda: not any(is_running(one.pid) for one in descendants), timeout=10)
        finally:
            run.kill()
            for process in descendants:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    assert not list(tmp_path.glob("results/fits/*/*/rep-*"))  # the signal is not a failed fit
