"""Time fits of several groups against R mirt and lavaan, and as the groups grow, on one core.

    python benchmarks/groups.py [path to Rscript]

Without Rscript it times only the growth. Times are median CPU seconds, of a model text that aqcfa
has not seen, with standard errors. Beside lavaan, both make the parameter table and every fit
measure. The report is Markdown.
"""

import peers  # isort: skip

import subprocess
import sys
from itertools import count
from statistics import median
from tempfile import NamedTemporaryFile

import numpy as np
import pandas as pd
from tabulate import tabulate

import aqcfa

ITEMS, PEOPLE, CUTS = 6, 500, [-1.8, -0.6, 0.6, 1.8]  # for each factor, and in each group
SCALAR = {
    "aq": ["loadings", "thresholds"],
    "dwls": ["thresholds", "loadings", "intercepts"],
    "ml": ["loadings", "intercepts"],
}
PEERS = {"aq": "mirt", "dwls": "WLSMV", "ml": "ML"}
NEW_TEXTS = count()


def draw(groups, factors):
    generator = np.random.default_rng([peers.SEED, groups, factors])
    group = np.arange(groups).repeat(PEOPLE)
    scores = generator.multivariate_normal([0] * factors, 0.4 + 0.6 * np.eye(factors), len(group))
    scores = scores * generator.uniform(0.8, 1.2, (groups, factors))[group]
    scores += generator.normal(0, 0.4, (groups, factors))[group]
    latent = scores.repeat(ITEMS, axis=1) * np.tile(np.linspace(1.2, 2, ITEMS), factors)
    answers = np.searchsorted(CUTS, latent + generator.logistic(size=latent.shape))
    return pd.DataFrame(answers).add_prefix("y").assign(g=group)


def spans(factors):
    return enumerate(range(ITEMS * f, ITEMS * (f + 1)) for f in range(factors))


def text(factors):
    return "\n".join(f"F{f} =~ " + " + ".join(f"y{j}" for j in span) for f, span in spans(factors))


def mirt_text(factors):
    lines = [f"F{f} = {span[0] + 1}-{span[-1] + 1}" for f, span in spans(factors)]
    return "\n".join([*lines, *["COV = F0*F1"] * (factors == 2)])


def time_ours(frame, factors, estimator, equal, repeats):
    def run():
        options = {"link": "logit"} if estimator == "aq" else {}
        model = f"{text(factors)} # {next(NEW_TEXTS)}"
        fit = aqcfa.fit(model, frame, estimator=estimator, group="g", group_equal=equal, **options)
        assert fit.status == "converged", fit.message
        assert fit.parameters["se"].notna().all()
        if estimator == "aq":
            return fit.loglik
        return fit.measures.get("chisq.scaled", fit.measures["chisq"])

    runs = [peers.timed(run) for _ in range(repeats)]
    return median(seconds for seconds, _ in runs), runs[0][1]


def time_theirs(rscript, frame, factors, peer):
    model, repeats = (mirt_text(factors), "1") if peer == "mirt" else (text(factors), "3")
    with NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        command = [rscript, peers.HERE / "groups.R", file.name, model, peer, repeats]
        return map(float, subprocess.check_output(command).split()[-2:])


def against_peers(rscript):
    rows = []
    for groups, factors in (2, 1), (2, 2), (5, 2):
        frame = draw(groups, factors)
        for estimator, peer in PEERS.items():
            ours, value = time_ours(frame, factors, estimator, SCALAR[estimator], 5)
            theirs, expected = time_theirs(rscript, frame, factors, peer)
            times = [theirs, ours, theirs / ours]
            rows.append([groups, factors, estimator, peer, *times, value - expected])
    headers = ["groups", "factors", "estimator", "peer", "theirs (s)", "ours (s)", "ratio"]
    headers += ["log-likelihood or chi-square differs by"]
    print(tabulate(rows, headers, "pipe", floatfmt=("", "", "", "", ".2f", ".3f", ".0f", ".1g")))


def growth(sizes=(5, 10, 20, 40, 80)):
    frames = [draw(groups, 2) for groups in sizes]
    rows = [
        [estimator, level, *(time_ours(frame, 2, estimator, equal, 3)[0] for frame in frames)]
        for estimator, scalar in SCALAR.items()
        for level, equal in {"configural": [], "scalar": scalar}.items()
    ]
    headers = ["estimator", "model", *(f"{groups} groups (s)" for groups in sizes)]
    print(tabulate(rows, headers, "pipe", floatfmt=".2f"))


def main(rscript=None):
    for estimator in SCALAR:  # load the kernels and the modules
        time_ours(draw(2, 2), 2, estimator, [], 1)
    if rscript:
        against_peers(rscript)
        print()
    growth()
    print(f"\n{peers.machine('numpy', 'numba')}")


if __name__ == "__main__":
    main(*sys.argv[1:])
