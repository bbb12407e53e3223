"""A sampling design keeps its clusters and strata whatever rows are dropped.

The expected standard errors are those of R's survey 4.5, from
`svymean(~y1, svydesign(~cluster, strata = ~stratum, weights = ~w, data = d))`, from the same
without strata or without clusters, and from `svyby`.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import aqcfa

DATA = pd.read_csv(Path(__file__).parent / "faults" / "subpopulation.csv")
IS_OUTSIDE = DATA.w == 0
ITEMS = ["y1", "y2", "y3", "y4"]
MODEL = "F =~ y1 + y2 + y3 + y4"
DESIGN = {"cluster": "cluster", "strata": "stratum"}


def compute_mean_errors(data, **options):
    fit = aqcfa.fit(f"{MODEL}; y1 ~ 1", data, estimator="ml", **options)
    return fit.parameters.query("lhs == 'y1' and op == '~1'").se


@pytest.mark.parametrize(
    ("design", "expected"),
    [
        (DESIGN, 0.051592702),
        ({"cluster": "cluster"}, 0.083901269),
        ({"strata": "stratum"}, 0.028542171),
    ],
)
def test_a_subpopulations_mean_has_the_standard_error_of_survey(design, expected):
    assert_allclose(compute_mean_errors(DATA, weights="w", **design), expected, rtol=1e-6)
    unanswered = DATA.assign(**DATA[ITEMS].mask(IS_OUTSIDE))
    assert_allclose(compute_mean_errors(unanswered, **design), expected, rtol=1e-6)


def test_groups_that_are_left_out_stay_in_the_design():
    groups = np.where(IS_OUTSIDE, "out", np.where(DATA.index % 2, "a", "b"))
    errors = compute_mean_errors(DATA.assign(g=groups), group="g", group_label="a,b", **DESIGN)
    assert_allclose(errors, [0.058173039, 0.053490962], rtol=1e-6)


def test_rows_without_a_covariate_stay_in_the_design():
    data = DATA.assign(x=np.random.default_rng(1).normal(size=len(DATA)))
    by_weight = aqcfa.fit(f"{MODEL}; F ~ x", data, weights="w", **DESIGN)
    by_covariate = aqcfa.fit(f"{MODEL}; F ~ x", data.assign(x=data.x.mask(IS_OUTSIDE)), **DESIGN)
    deleted = aqcfa.fit(f"{MODEL}; F ~ x", data[~IS_OUTSIDE], **DESIGN)
    assert_allclose(by_covariate.parameters.se, by_weight.parameters.se, rtol=1e-6)
    assert (by_covariate.parameters.se > 1.2 * deleted.parameters.se).any()


@pytest.mark.parametrize("estimator", ["aq", "dwls", "ml"])
def test_a_negligible_weight_gives_the_errors_and_the_test_of_a_zero_weight(estimator):
    fits = [
        aqcfa.fit(MODEL, data, estimator=estimator, weights="w", **DESIGN)
        for data in (DATA, DATA.assign(w=DATA.w + 1e-9))
    ]
    assert_allclose(*(fit.parameters.std_se for fit in fits), rtol=3e-3, atol=1e-9)
    if estimator != "aq":
        statistics = [fit.measures["chisq.scaled"] for fit in fits]
        assert statistics[0] == pytest.approx(statistics[1], rel=3e-3)


@pytest.mark.parametrize("cluster_count", [1, 4])
def test_a_group_in_too_few_clusters_is_refused(cluster_count):
    data = DATA.assign(g=np.where(DATA.cluster < cluster_count, "few", "many"))
    with pytest.raises(aqcfa.DataError, match=f"group few lies in {cluster_count} cluster"):
        aqcfa.invariance(MODEL, data, group="g", cluster="cluster")
    with pytest.raises(aqcfa.DataError, match=f"sample lies in {cluster_count} cluster"):
        aqcfa.fit(MODEL, data.assign(w=1 * (data.g == "few")), weights="w", cluster="cluster")


def test_the_summary_counts_the_degrees_of_freedom_in_each_group():
    data = DATA.assign(g=np.where(DATA.cluster < 12, "few", "many"))
    summary = " ".join(aqcfa.fit(MODEL, data, group="g", cluster="cluster").summary().split())
    assert "Group few: The design has 11 degrees of freedom" in summary
    assert "Group many: The design" not in summary


def test_a_covariates_level_in_one_cluster_is_refused():
    with pytest.raises(aqcfa.DataError, match="treated is 1 in one cluster only"):
        aqcfa.fit(f"{MODEL}; F ~ treated", DATA.assign(treated=1 * (DATA.cluster == 3)), **DESIGN)
