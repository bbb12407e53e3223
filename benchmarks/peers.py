"""What the benchmarks share: the study's data and the peers. Import it before numpy."""

import os

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")
os.environ |= dict.fromkeys(THREAD_LIMITS, "1")  # before any library starts its threads

# ruff: noqa: E402
import json
import subprocess
from importlib.metadata import version
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd
import yaml
from llvmlite.binding import get_host_cpu_name

from aqcfa.study.running.plan import Study
from aqcfa.study.simulation.drawing import simulate

HERE = Path(__file__).parent
STUDY = Study(yaml.safe_load((HERE.parent / "config/config.yaml").read_text()))
SEED = 7  # not the study's


def draw(condition):
    return pd.DataFrame(simulate(condition, SEED, 1), columns=condition.items)


def timed(function, *args):
    started = process_time()
    result = function(*args)
    return process_time() - started, result


def mirt_model(condition):
    loadings = np.array(condition.population.loadings)
    items = (np.flatnonzero(column) + 1 for column in loadings.T)
    lines = [f"F{number} = {numbers[0]}-{numbers[-1]}" for number, numbers in enumerate(items, 1)]
    pairs = map("*".join, combinations(condition.population.factors, 2))
    return "\n".join([*lines, f"COV = {', '.join(pairs)}"])


def fit_mirt(condition, frame):
    import mirt

    # Its default grid is slower still at three factors.
    grid = {"n_quadpts": 15} if len(condition.population.factors) == 3 else {}
    ranks = (frame.rank(method="dense") - 1).to_numpy(int)
    return mirt.fit_mirt(ranks, model="GRM", spec=mirt_model(condition), **grid)


def in_r(rscript, jobs):
    """Run jobs of (frame, model, estimator, repeats). Return their results, and the versions."""
    with TemporaryDirectory() as folder:
        listed = []
        for number, (frame, model, estimator, repeats) in enumerate(jobs):
            frame.to_csv(path := f"{folder}/{number}.csv", index=False)
            listed.append(
                {"data": path, "model": model, "estimator": estimator, "repeats": repeats}
            )
        (listing := Path(folder, "jobs.json")).write_text(json.dumps(listed))
        answer = json.loads(subprocess.check_output([rscript, HERE / "peers.R", listing]))
    return answer["results"], answer["versions"]


def machine(*packages):
    target = os.environ.get("NUMBA_CPU_NAME")
    processor = get_host_cpu_name() + (f", compiled for {target}" if target else "")
    return f"{processor}; " + ", ".join(f"{name} {version(name)}" for name in packages)
