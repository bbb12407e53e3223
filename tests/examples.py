"""Models with known parameters, data drawn from them, and other things that tests share."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from oracle import draw

from aqcfa.data.frames import responses_from_frame
from aqcfa.estimation.integration import Integration
from aqcfa.estimation.quadrature.grid import GridObjective
from aqcfa.model.completion import complete
from aqcfa.model.links import LINKS
from aqcfa.model.specification import specify
from aqcfa.study.design.config import default_config
from aqcfa.study.running.plan import Study
from aqcfa.study.running.rebuilding import Selection, summarise_all
from aqcfa.study.simulation.fitting import fit_block
from aqcfa.study.simulation.generation import generate_block

ROOT = Path(__file__).parents[1]


def study(**changes):
    return Study(default_config() | changes)


def tabulate_in_process(plan):
    """Take the workflow's steps up to the long tables, without starting a process for each."""
    replace, replications = plan.config.replace, range(1, plan.config.replications + 1)
    for name in plan.conditions:
        for block in plan.blocks:
            generate_block(plan.data(name), plan.data(name).manifest(block), replace)
            for series in plan.fit_series(name):
                fit_block(series, series.manifest(block), replace)
    selections = {name: Selection(plan.fit_series(name), replications) for name in plan.conditions}
    summarise_all(plan.summaries, selections)
    return plan


def snapshot(folder, *patterns):
    """Return each file's content and time, to show that it was not even written again."""
    paths = (path for pattern in patterns or ["**/*"] for path in folder.glob(pattern))
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths if path.is_file()}


AQCFA = [sys.executable, "-c", "from aqcfa.cli import app; app()"]


def command(folder, *arguments, succeeds=True, **environment):
    """Call `aqcfa` in a folder that holds no checkout, and return what it printed."""
    done = subprocess.run(
        [*AQCFA, *arguments], cwd=folder, env=os.environ | environment, text=True,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
    )  # fmt: skip
    assert (done.returncode == 0) == succeeds, done.stdout
    return done.stdout


def run(folder, *arguments, **options):
    return command(folder, "run", "--show-snakemake", *arguments, **options)


def planned(folder, *arguments, **environment):
    """Count the jobs of a dry run, by rule."""
    return jobs_in(run(folder, "--dry-run", *arguments, **environment))


def jobs_in(printed):
    counts = dict(re.findall(r"^(generate|fit|collect|tables) +(\d+)$", printed, re.MULTILINE))
    return {rule: int(count) for rule, count in counts.items()}


def with_config(folder, config):
    (folder / "config").mkdir(parents=True)
    (folder / "config/config.yaml").write_text(yaml.safe_dump(config))
    return folder


def results(output):
    """Return all that a study wrote but its times, for comparing bit for bit."""
    tables = {path.name: path.read_bytes() for path in output.glob("tables/*.csv")}
    del tables["time.csv"]
    fits = pd.read_parquet(output / "fits.parquet").drop(columns="seconds")
    return tables, fits.to_csv(), pd.read_parquet(output / "estimates.parquet").to_csv()


def copy_of_the_source(folder, compiled=False):
    """Copy the checkout's package and workflow, and return the environment that uses the copy."""
    ignored = shutil.ignore_patterns("*.pyc" if compiled else "__pycache__")
    for name in ("src", "workflow", "config", "profiles"):
        shutil.copytree(ROOT / name, folder / name, ignore=ignored)
    shutil.copy(ROOT / "Snakefile", folder)
    return {"PYTHONPATH": str(folder / "src")}


def wide_tables(path):
    """Read each Markdown table of a file, as text."""
    tables = []
    for block in re.findall(r"(?:^\|.*\n)+", path.read_text(), re.MULTILINE):
        header, _, *rows = (
            [c.strip() for c in re.split(r"(?<!\\)\|", line)[1:-1]] for line in block.splitlines()
        )
        tables.append(pd.DataFrame(rows, columns=header))
    return tables


@dataclass
class Example:
    text: str
    loadings: list
    covariances: list
    thresholds: list
    missing: float = 0.0

    def draw(self, n, link="probit", seed=1):
        return draw(seed, n, self.loadings, self.covariances, self.thresholds, link, self.missing)

    @property
    def matrices(self):
        return np.array(self.loadings, float), np.array(self.covariances, float), self.thresholds

    @property
    def truth(self):
        """Return the free parameters. The text must name the items in order."""
        model = self.model()
        values = np.zeros(len(model.parameters))
        model.loadings.store(self.matrices[0], values)
        model.disturbances.store(self.matrices[1], values)
        model.thresholds.store(np.concatenate(self.thresholds), values)
        return model.nearest_estimates(values)

    def model(self, link="probit"):
        categories = tuple(len(cuts) + 1 for cuts in self.thresholds)
        return complete(specify(self.text, "variance"), "link", LINKS[link], categories)

    def objective(self, frame, link, points, adaptive=True):
        model = self.model(link)
        responses = responses_from_frame(frame, model.items)
        assert [len(scale) - 1 for scale in responses.categories] == list(map(len, self.thresholds))
        return GridObjective(
            model, responses, Integration("adaptive" if adaptive else "plain", points)
        )


ONE = Example(
    "F =~ y1 + y2 + y3 + y4",
    [[1.2], [0.7], [-0.9], [1.0]],
    [[1]],
    [[-0.5, 0.8], [0.1], [-1, 0, 1], [-0.6, 0.5]],
)
TWO = Example(
    "F1 =~ y1 + y2 + y3\nF2 =~ y4 + y5 + y6",
    [[0.8, 0], [1.0, 0], [1.2, 0], [0, 0.9], [0, 1.1], [0, 0.7]],
    [[1, 0.4], [0.4, 1]],
    [[-0.8, 0.6], [-1, 0, 1], [-0.3, 0.9], [-0.6, 0.7], [-1, -0.2, 0.9], [-0.5, 0.5]],
)
# A cross-loading, fixed and equal parameters, a free variance, and missing answers.
MIXED = Example(
    """F1 =~ 1*y1 + a*y2 + a*y3 + y4
       F2 =~ y4 + y5 + y6 + y7
       F1 ~~ NA*F1""",
    [[1, 0], [0.8, 0], [0.8, 0], [0.5, 0.6], [0, 1.1], [0, -0.7], [0, 0.9]],
    [[1.3, 0.5], [0.5, 1]],
    [[0.2], [-0.7, 0.6], [-1, 0, 1], [-1.2, -0.3, 0.4, 1.2], [-0.5, 0.6], [-0.2], [-0.5, 0.8]],
    missing=0.15,
)
THREE = Example(
    """F1 =~ NA*y1 + y2 + y3
       F2 =~ NA*y4 + y5
       F3 =~ NA*y6 + y7 + y1
       F1 ~~ r*F2; F3 ~~ r*F2""",
    [[0.9, 0, 0.4], [1, 0, 0], [0.7, 0, 0], [0, 1.1, 0], [0, 0.8, 0], [0, 0, 1], [0, 0, 0.9]],
    [[1, 0.4, -0.2], [0.4, 1, 0.4], [-0.2, 0.4, 1]],
    [[-0.6, 0.6], [0.0], [-0.4, 0.7], [-0.8, 0.3], [0.3], [-0.5, 0.5], [-0.9, 0, 0.8]],
    missing=0.1,
)
FIVE = Example(
    "\n".join(f"F{f + 1} =~ y{3 * f + 1} + y{3 * f + 2} + y{3 * f + 3}" for f in range(5)),
    np.kron(np.eye(5), [[0.8], [1.0], [1.2]]).tolist(),
    (0.6 * np.eye(5) + 0.4).tolist(),
    [[-0.6, 0.7]] * 15,
)
