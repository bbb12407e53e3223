"""Time `aqcfa.fit` against PyPI `mirt`, both with standard errors, on one core.

    python benchmarks/against_mirt.py [path to Rscript]

With R, which needs mirt, lavaan and jsonlite, those two are timed too. `mirt` has the logit link
only, so its one time per data set is set against each of our links and orders. Times are CPU
seconds after a warm-up fit. The report is Markdown.
"""

import peers  # isort: skip

import sys
from statistics import geometric_mean, median

import numpy as np
import pandas as pd
from tabulate import tabulate

import aqcfa
from aqcfa.estimation.integration import Integration
from aqcfa.estimation.quadrature.grid import GridObjective

# Each level of each design factor occurs equally often.
CONDITIONS = [
    "f2_r0.4_c3_normal_n500",
    "f2_r0.7_c5_normal_n200",
    "f2_r0.4_c5_negative_n500",
    "f2_r0.7_c3_negative_n1000",
    "f2_r0.4_c5_positive_n1000",
    "f2_r0.7_c3_positive_n200",
    "f3_r0.4_c5_normal_n1000",
    "f3_r0.7_c3_normal_n500",
    "f3_r0.4_c3_negative_n1000",
    "f3_r0.7_c5_negative_n200",
    "f3_r0.4_c3_positive_n200",
    "f3_r0.7_c5_positive_n500",
]
REPEATS, SETTLED = 3, 31


def fit_ours(condition, frame, link, order):
    fit = aqcfa.fit(condition.model, frame, link=link, quadrature=order)
    assert fit.status == "converged", fit
    assert "se" in fit.parameters  # the table is made on demand
    return fit


def loglik_lost_by_lavaan(condition, frame, parameters):
    """lavaan's WLSMV has no likelihood, so take the settled probit one at its estimates."""
    settled, rows = fit_ours(condition, frame, "probit", SETTLED), pd.DataFrame(parameters)
    loadings, cuts = rows.query("op == '=~'").set_index("rhs")["est"], rows.query("op == '|'")
    errors = np.sqrt(1 - loadings**2)
    correlations = rows.query("op == '~~' and lhs != rhs")["est"]
    parts = [loadings / errors, correlations, cuts["est"] / errors[cuts["lhs"]].to_numpy()]
    objective = GridObjective(settled.model, settled.answers, Integration("adaptive", SETTLED))
    return objective.evaluate(np.concatenate(parts)).loglik - settled.loglik


def main(rscript=None):
    conditions = [peers.STUDY.conditions[name] for name in CONDITIONS]
    frames = [peers.draw(condition) for condition in conditions]
    peers.fit_mirt(conditions[0], frames[0])
    fit_ours(conditions[0], frames[0], "logit", 5)
    times, errors, ratios, settled = [], [], {}, []
    for condition, frame in zip(conditions, frames, strict=True):
        peer_seconds, peer = peers.timed(peers.fit_mirt, condition, frame)
        seconds, logliks = {}, {}
        for method in peers.STUDY.methods[condition.name].values():
            how = method.link, method.quadrature
            runs = [peers.timed(fit_ours, condition, frame, *how) for _ in range(REPEATS)]
            assert runs[0][1].parameters["se"].notna().all()
            seconds[how], logliks[how] = median(run[0] for run in runs), runs[0][1].loglik
            ratios[condition.name, *how] = peer_seconds / seconds[how]
        ours = [
            geometric_mean(s for (_, q), s in seconds.items() if q == order) for order in (5, 8)
        ]
        times.append([condition.name, peer_seconds / geometric_mean(ours), *ours, peer_seconds])
        settled.append(fit_ours(condition, frame, "logit", SETTLED).loglik)
        found = [logliks["logit", 5], logliks["logit", 8], peer.log_likelihood]
        errors.append([condition.name, *(loglik - settled[-1] for loglik in found)])

    names, versions = ["Q 5", "Q 8", "PyPI mirt"], peers.machine("mirt", "numba", "numpy")
    if rscript:
        cases = list(zip(conditions, frames, strict=True))
        jobs = [(frame, condition.model, "WLSMV", REPEATS) for condition, frame in cases]
        jobs += [(frame, peers.mirt_model(condition), "mirt", 1) for condition, frame in cases]
        results, of_r = peers.in_r(rscript, jobs)
        names, versions = [*names, "R mirt", "lavaan WLSMV"], f"{versions}, {of_r}"
        for k, case in enumerate(cases):
            lavaan, mirt = results[k :: len(cases)]
            times[k] += [mirt["seconds"], lavaan["seconds"]]
            errors[k].append(mirt["loglik"] - settled[k])
            errors[k].append(loglik_lost_by_lavaan(*case, lavaan["parameters"]))

    rows = [[name, ratio, *(1000 * s for s in seconds)] for name, ratio, *seconds in times]
    headers = ["condition", "ratio", *(f"{name} (ms)" for name in names)]
    print(tabulate(rows, headers, "pipe", floatfmt=["", ".0f", ".1f", ".1f", *[",.0f"] * 3]))
    print(f"\nThe log-likelihood less its maximum at {SETTLED} points:\n")
    print(tabulate(errors, ["condition", *names], "pipe", floatfmt="z.3f"))
    logit = [ratio for (_, link, _), ratio in ratios.items() if link == "logit"]
    where, least = min(ratios.items(), key=lambda item: item[1])
    print(f"\nGeometric mean ratio: {geometric_mean(ratios.values()):.0f} over {len(ratios)} fits")
    print(f"Logit alone: {geometric_mean(logit):.0f}. Least: {least:.0f} {where}\n{versions}")


if __name__ == "__main__":
    main(*sys.argv[1:])
