"""A workflow of trifling jobs under aqcfa's SLURM executor, and stand-ins for SLURM's commands."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time

import pytest
import slurm_stand_in

needs_a_posix_shell = pytest.mark.skipif(os.name != "posix", reason="the stand-ins are sh scripts")

SNAKEFILE = """
import asyncio
from aqcfa.study.running import cluster

cluster.install()
if config["hurried"]:
    cluster.Executor.sleep = lambda self: asyncio.sleep(0.02)
    cluster.POLLS_FOR_AN_OUTAGE = 12
    cluster.FINAL_RETRY_SECONDS = (0, 0, 0)

rule all:
    input: expand("{name}.done", name=config["names"])

if config["bundled"]:
    rule first:
        output: touch("{name}.first")
        group: "bundle"
        resources: mem_mb=300, runtime=1

    rule second:
        input: "{name}.first"
        output: "{name}.done"
        group: "bundle"
        resources: mem_mb=400, runtime=3
        script: "work.py"
else:
    rule single:
        output: "{name}.done"
        resources: mem_mb=400, runtime=4
        script: "work.py"
"""
WORK = """
import pathlib, time

started = pathlib.Path("started")
if snakemake.wildcards.name == "slow" and not started.exists():
    started.touch()
    time.sleep(600)
if snakemake.wildcards.name == "large":
    ballast = b"x" * 400_000_000
    time.sleep(4)
pathlib.Path(snakemake.output[0]).touch()
"""


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class StandIns:
    """SLURM's commands, which follow a plan as slurm_stand_in.py describes."""

    def __init__(self, folder, **plan):
        self.folder = folder
        folder.mkdir()
        (folder / "plan.json").write_text(json.dumps(plan))
        play = shlex.join([sys.executable, "-IS", slurm_stand_in.__file__, str(folder)])
        for name in [*slurm_stand_in.COMMANDS, *slurm_stand_in.FIXED_OUTPUTS]:
            (folder / name).write_text(f'#!/bin/sh\n{play} {name} "$@"\n')
            (folder / name).chmod(0o755)
        self.environment = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}

    def notes(self, kind):
        return slurm_stand_in.notes(self.folder, kind)

    def submitted(self, name=None):
        return [job for job in self.notes("submitted") if name in (None, job["name"])]


class ToyRun:
    """Snakemake at work on one submission for each name, of 4 minutes and 400 MB."""

    def __init__(self, folder, names, *arguments, bundled=True, stand_ins=None, **environment):
        config = {"names": list(names), "bundled": bundled, "hurried": bool(stand_ins)}
        (folder / "Snakefile").write_text(f"config.update({config!r})\n{SNAKEFILE}")
        (folder / "work.py").write_text(WORK)
        self.log = folder / "printed"
        command = [sys.executable, "-m", "snakemake", "--executor=slurm", "--jobs=100", "--cores=1"]
        command += ["--keep-going", "--scheduler=greedy", "--keep-incomplete"]
        command += ["--ignore-incomplete", "--slurm-init-seconds-before-status-checks=1"]
        with self.log.open("w") as sink:
            self.process = subprocess.Popen(
                [*command, *arguments],
                cwd=folder,
                env=os.environ | (stand_ins.environment if stand_ins else {}) | environment,
                stdout=sink,
                stderr=sink,
                # A test run in the background would hand on its deafness to Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def finish(self, succeeds=True, seconds=120):
        status = self.process.wait(seconds)
        printed = self.log.read_text()
        assert (status == 0) == succeeds, printed
        return printed

    def slurm_ids(self):
        return re.findall(r"SLURM jobid (\d+)", self.log.read_text())
