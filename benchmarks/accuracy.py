"""Sweep seeded designs, and compare each automatic fit with an exact integral.

Usage: python benchmarks/accuracy.py [DESIGNS [FIRST [FOLDER]]]

Up to four factors, the reference is the grid at a high order. Beyond, the factors have one factor
above them, so that the integral is a double one, which branches give exactly; the automatic rule
does not know that.

Each design's row goes to the standard error stream as it is done. The references take most of the
time, so FOLDER keeps them for the next run.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd

import aqcfa
from aqcfa.estimation.integration import Integration
from aqcfa.estimation.quadrature import grid
from aqcfa.estimation.quadrature.search import ESTIMATE_TOLERANCE, LOGLIK_TOLERANCE, SE_TOLERANCE
from aqcfa.model.links import LINKS

SHARES = {
    "binary": [0.5],
    "rare binary": [0.88],
    "three skewed": [0.85, 0.95],
    "five": [0.07, 0.31, 0.69, 0.93],
    "five skewed": [0.55, 0.78, 0.9, 0.96],
}
# By the number of factors: adaptive points, and then evenly spaced ones under the prior. Steep
# items need the second, so it has the last word on any miss.
REFERENCE_POINTS = {1: (151, 201), 2: (61, 171), 3: (27, 71), 4: (15, 27)}
OF_BRANCHES = (91, 171)
WIDEST = 5.5


def draw(seed):
    chance = np.random.default_rng([13, seed])
    factors = int(chance.choice([1, 2, 2, 3, 3, 3, 4, 6, 10, 20]))
    design = {
        "factors": factors,
        "items": int(chance.choice([3, 4, 6, 10] if factors < 4 else [3, 4, 5])),
        "correlation": chance.choice([0.2, 0.5, 0.7, 0.8, 0.9]),
        "loading": chance.choice([0.55, 0.7, 0.8, 0.9] if factors != 4 else [0.55, 0.7]),
        "answers": chance.choice(list(SHARES)),
        "link": chance.choice(list(LINKS)),
        "n": int(chance.choice([300, 1000, 3000] if factors < 4 else [300, 1000])),
        "missing": chance.choice([0, 0, 0.15]),
        "crossed": int(chance.choice([0, 0, 1, 3])) if 1 < factors <= 4 else 0,
    }
    loadings = np.kron(np.eye(factors), np.ones((design["items"], 1)))
    loadings *= design["loading"] + chance.uniform(-0.08, 0.04, (len(loadings), 1))
    for item in chance.choice(np.arange(1, len(loadings), 2), design["crossed"], replace=False):
        loadings[item] = 0.6 * loadings[item] + 0.35 * np.roll(loadings[item], 1)
    general = np.sqrt(design["correlation"]) * np.ones(factors)
    if factors <= 4:
        general *= chance.choice([1, 1, 0.6, -1], factors)
    correlations = np.outer(general, general) + np.diag(1 - general**2)
    link, n = LINKS[design["link"]], design["n"]
    errors = (link.quantile(chance.random((n, len(loadings)))) - link.mean) / link.variance**0.5
    latent = chance.multivariate_normal(0 * general, correlations, n) @ loadings.T
    latent += errors * np.sqrt(1 - ((loadings @ correlations) * loadings).sum(axis=1))
    cuts = np.quantile(latent, SHARES[design["answers"]])
    frame = pd.DataFrame(1.0 + np.searchsorted(cuts, latent)).add_prefix("y")
    frame = frame.mask(chance.random(frame.shape) < design["missing"])
    lines = [f"F{f} =~ {' + '.join(frame.columns[on != 0])}" for f, on in enumerate(loadings.T)]
    if factors > 4:
        lines.append("G =~ " + " + ".join(f"F{f}" for f in range(factors)))
    return design, "\n".join(lines), frame


def fit_design(design, text, frame):
    scaling = "marker" if design["factors"] > 4 else None
    return aqcfa.fit(text, frame, link=design["link"], levels=range(1, 6), scaling=scaling)


def evenly_spaced(points):
    nodes, step = np.linspace(-WIDEST, WIDEST, points, retstep=True)
    return nodes, np.full(points, np.log(step / np.sqrt(2 * np.pi)))


def reference(fit, points, method="adaptive"):
    """Return the standardized estimates, their SEs and the log-likelihood, a Newton step away."""
    exact = grid.GridObjective(fit.model, fit.answers, Integration(method, points, automatic=True))
    rule = evenly_spaced if method == "plain" else grid.gauss_hermite
    with patch.object(grid, "gauss_hermite", rule):
        step = fit.inverse_information @ exact.evaluate(fit.estimates).gradient
        point = exact.evaluate(fit.estimates + step, information=True)
    covariance = np.linalg.inv(point.information)
    table = replace(fit, estimates=point.estimates, covariance=covariance).parameters
    return table[["std", "std_se"]].assign(loglik=point.loglik)


def errors_of(fit, theirs):
    ours, varies = fit.parameters, theirs["std_se"] > 1e-6
    return {
        "loglik": abs(theirs["loglik"].iloc[0] - fit.loglik),
        "estimate": np.abs(theirs["std"] - ours["std"]).max(),
        "se": np.abs(ours["std_se"][varies] / theirs["std_se"][varies] - 1).max(),
    }


def is_outside(errors):
    wrong = (errors["loglik"] > LOGLIK_TOLERANCE) | (errors["estimate"] > ESTIMATE_TOLERANCE)
    return wrong | (errors["se"] > SE_TOLERANCE)


def row_of(seed, folder):
    design, text, frame = draw(seed)
    started = time.process_time()
    fit = fit_design(design, text, frame)
    row = {"seed": seed, **design, "seconds": time.process_time() - started}
    row |= {"status": fit.status, "method": fit.integration.method}
    row |= dict.fromkeys(["loglik", "estimate", "se"], np.nan)
    orders = REFERENCE_POINTS.get(design["factors"], OF_BRANCHES)
    rules = zip(orders, ("adaptive", "plain"), strict=True) if fit.status == "converged" else ()
    for points, method in rules:
        if not (path := folder / f"{seed}-{points}.csv").exists():
            reference(fit, points, method).to_csv(path, index=False)
        if not is_outside(row := row | errors_of(fit, pd.read_csv(path))):
            break
    print(*row.values(), sep=",", file=sys.stderr, flush=True)
    return row


def main(count=400, first=0, folder=None):
    with TemporaryDirectory() as temporary:
        (kept := Path(folder or temporary)).mkdir(exist_ok=True)
        table = pd.DataFrame(row_of(int(first) + k, kept) for k in range(int(count)))
    print(table.groupby(["status", "method"])["seconds"].agg(["count", "median", "max"]), "\n")
    print(table[["loglik", "estimate", "se"]].quantile([0.5, 0.99, 1.0]), "\n")
    print("Outside a tolerance:", table[is_outside(table)].to_string(), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
