"""Time the default study against what PyPI `mirt` would need for as many fits.

    python benchmarks/whole_study.py NEW_OUTPUT_FOLDER

`mirt` fits one data set from each condition, on one core. The study then runs on all cores, and
its CPU time is that of every process, with the first compilation. The report is Markdown.
"""

import peers  # isort: skip

import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import pandas as pd
from tabulate import tabulate


def mirt_seconds():
    conditions = list(peers.STUDY.conditions.values())
    peers.fit_mirt(conditions[0], peers.draw(conditions[0]))
    return sum(
        peers.timed(peers.fit_mirt, c, peers.draw(c))[0] * len(peers.STUDY.methods[c.name])
        for c in conditions
    )


def run_study(output):
    command = [Path(sys.executable).with_name("aqcfa"), "run", "--config", f"output={output}"]
    with TemporaryDirectory() as cache:
        started, environment = perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
        process = subprocess.Popen(command, env=environment, stdout=sys.stderr)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return perf_counter() - started, usage.ru_utime + usage.ru_stime


def job_costs(output):
    for log in output.glob("logs/**/*.log"):
        seconds, memory = re.search(r"Used ([\d.]+) s of CPU, (\d+) MB", log.read_text()).groups()
        block = {"data": "generate"}.get(log.parent.name, "fit")
        yield (
            block if log.name[0].isdigit() else log.name.partition(".")[0],
            float(seconds),
            int(memory),
        )


def main(folder):
    output = Path(folder)
    assert not output.exists(), "a study that is partly done would seem faster"
    theirs = mirt_seconds() * peers.STUDY.config.replications
    wall, cpu = run_study(output)
    jobs = pd.DataFrame(job_costs(output), columns=["rule", "seconds", "MB"])
    rules = jobs.groupby("rule").agg(jobs=("MB", "size"), cpu=("seconds", "sum"), MB=("MB", "max"))
    fitting = pd.read_parquet(output / "fits.parquet")["seconds"].sum()
    rules.loc["fit", "cpu"] -= fitting
    rows = [["the fits themselves", None, fitting, None]]
    rows += rules.sort_values("cpu", ascending=False).reset_index().to_numpy().tolist()
    rows.append(["Snakemake, and the ends of processes", None, cpu - jobs["seconds"].sum(), None])
    print(tabulate(rows, ["part", "jobs", "CPU (s)", "most MB"], "pipe", floatfmt=".0f"))
    print(f"\nThe study: {wall / 60:.1f} minutes on {os.cpu_count()} cores, {cpu / 60:.1f} of CPU.")
    print(f"mirt: {theirs / 3600:.1f} hours of CPU. Ratio: {theirs / cpu:.0f}")
    print(peers.machine("mirt", "numba", "snakemake"))


if __name__ == "__main__":
    main(*sys.argv[1:])
