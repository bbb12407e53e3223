"""The processes that do the workflow's jobs."""

import subprocess
import sys

import pandas as pd
import psutil
import pytest
from examples import ROOT, command, copy_of_the_source, study, with_config

from aqcfa.study.running.workers import Job, JobError

TINY = {"factors": 2, "correlations": 0.4, "categories": 3, "distributions": "normal"}
TINY |= {"sample_sizes": 100, "replications": 3, "claims": None}
NAME = "f2_r0.4_c3_normal_n100"


def generate(folder, **changes):
    plan = study(**TINY | changes, output=str(folder))
    job = Job(ROOT / "workflow/scripts", folder, [folder / "log"], 1, {"tmpdir": str(folder)})
    series = plan.data(NAME)
    job.run("generate.py", [], [series.manifest(*plan.blocks)], series=series, replace=False)


def workers():
    children = psutil.Process().children()
    return {one.pid for one in children if "aqcfa.study.running.jobs" in one.cmdline()}


def test_a_process_stays_for_the_next_job_unless_its_job_fails(tmp_path, capfd):
    others = workers()
    generate(tmp_path)
    (first,) = workers() - others
    generate(tmp_path, replications=4)
    assert workers() - others == {first}
    assert (tmp_path / "log").read_text().count("Used ") == 1
    with pytest.raises(JobError):
        generate(tmp_path, seed=1)
    assert "was made by other settings" in capfd.readouterr().err
    assert workers() == others
    generate(tmp_path, replications=5)
    assert len(list(tmp_path.glob("data/*/*"))) == 5


CHANGING = """
import sys
from pathlib import Path
from aqcfa.study.running.workers import Job

Path("idle.py").write_text("def main(inputs, outputs): pass")
job = Job(Path(), Path(), ["log"], 1, {"tmpdir": "."})
job.run("idle.py", [], [])
Path("src/aqcfa/api.py").write_text("")
job.run("idle.py", [], [])
"""


def test_a_process_that_stays_notices_that_the_code_has_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", copy_of_the_source(tmp_path)["PYTHONPATH"])
    done = subprocess.run([sys.executable, "-c", CHANGING], cwd=tmp_path, capture_output=True)
    assert done.stderr.startswith(b"The code has changed since this run began.")


UNRULY = """
import os, signal, sys
import aqcfa

calls = []

def fit(model, data):
    print("Chatter.", sys.stdin.read())
    calls.append(1)
    if len(calls) == 3:
        os.kill(os.getpid(), signal.SIGTERM)
    result = aqcfa.fit(model, data, estimator="uls")
    sys.modules["aqcfa.study.simulation.estimators"].estimate = None
    return result
"""


def test_a_users_function_may_print_crash_and_meddle(tmp_path):
    with_config(tmp_path, TINY | {"estimators": ["mine.py:fit", "dwls"]})
    (tmp_path / "mine.py").write_text(UNRULY)
    assert "Chatter." in command(tmp_path, "run", "--cores=1", "--until", "combine")
    fits = pd.read_parquet(tmp_path / "results/fits.parquet")
    assert fits.status.tolist() == ["converged", "converged", "failed", *["converged"] * 3]
    assert fits.message[2] == "Replication 3: The function's process was killed by signal 15."
