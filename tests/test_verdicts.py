"""The rule by which a claim agrees or differs, on observations made up to lie at its edges."""

import numpy as np
import pandas as pd
import pytest
from examples import study
from scipy import stats

from aqcfa.study.design.claims import Claims
from aqcfa.study.performance.intervals import newcombe, tango, wilson
from aqcfa.study.performance.verdicts import (
    AGREES,
    DIFFERS,
    INCONCLUSIVE,
    NOT_COVERED,
    judge,
    observe,
)
from aqcfa.study.report.themes import against_the_paper
from aqcfa.study.storage.summaries import report_settings

WOBBLE = np.resize([-1.0, 1.0], 100) * 0.99**0.5  # a mean of 0 and a standard error of 0.1


def observed(measure, by_cell):
    return pd.concat(
        pd.DataFrame({"n": n, "link": link, "replication": range(100), measure: values})
        for (n, link), values in by_cell.items()
    )


def verdict(rows, *checks, data="simulation", design=None, margin=0.5):
    claim = {"says": "", "data": data, "checks": [{"what": "", **check} for check in checks]}
    margins = {"rmse": {"size": margin, "because": ""}}
    claims = Claims(
        source="", replications=100, design=design or {}, claims=[claim], margins=margins
    )
    return judge(claims, {data: rows})[0].verdict


def share(count, of=100):
    return (np.arange(of) < count).astype(float)


@pytest.mark.parametrize("count", [0, 1, 37, 100])
def test_wilsons_interval_is_scipys(count):
    expected = stats.binomtest(count, 100).proportion_ci(method="wilson")
    assert wilson(count / 100, 100) == pytest.approx(tuple(expected), abs=1e-12)


def test_newcombes_interval_reaches_as_far_as_both_shares_can():
    reach = 1 - stats.binomtest(100, 100).proportion_ci(method="wilson").low
    assert newcombe(1, 100, 1, 100) == pytest.approx((-reach, reach))
    assert newcombe(1, 100, 0, 100) == pytest.approx((1 - 2**0.5 * reach, 1))


@pytest.mark.parametrize(("ahead", "behind", "pairs"), [(0, 0, 100), (4, 0, 100), (3, 9, 20)])
def test_tangos_limits_are_where_the_score_test_rejects(ahead, behind, pairs):
    counts = np.array([ahead, behind, pairs - ahead - behind])
    for lead in map(float, tango(ahead, behind, pairs)):
        # Pearson's statistic at the likeliest shares with this lead is the score statistic.
        rare = np.linspace(max(0, -lead), (1 - lead) / 2, 200_001)[1:-1, None]
        shares = np.hstack([rare + lead, rare, 1 - 2 * rare - lead])
        expected = pairs * shares[(np.log(shares) @ counts).argmax()]
        statistic = ((counts - expected) ** 2 / expected).sum()
        assert statistic == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.005)


@pytest.mark.parametrize(
    ("ours", "paper", "expected"),
    [
        (100, "1.00", AGREES),
        (98, "1.00", INCONCLUSIVE),
        (100, "0.95", INCONCLUSIVE),
        (100, "0.85", DIFFERS),
        (50, "0.50", INCONCLUSIVE),  # a hundred replications cannot show these to be near
    ],
)
def test_a_share_of_one_is_no_certainty(ours, paper, expected):
    rows = observed("converged", {(200, "probit"): share(ours)})
    assert verdict(rows, {"measure": "converged", "paper": paper}) == expected


@pytest.mark.parametrize(
    ("failures", "expected"), [(0, DIFFERS), (2, INCONCLUSIVE), (3, INCONCLUSIVE), (4, AGREES)]
)
def test_two_fits_decide_no_ordering_of_shares(failures, expected):
    rows = observed("converged", {(200, "probit"): 1.0, (200, "logit"): share(100 - failures)})
    check = {"measure": "converged", "by": "link", "higher": "probit", "lower": "logit"}
    assert verdict(rows, check) == expected


@pytest.mark.parametrize(
    ("figure", "expected"),
    [
        # The interval reaches 1.984 sqrt(.01 + .01) = .281 each way, and the margin is .5.
        ({"paper": "1.22"}, AGREES),
        ({"paper": "1.23"}, INCONCLUSIVE),
        ({"paper": "1.78"}, INCONCLUSIVE),
        ({"paper": "1.79"}, DIFFERS),
        ({"paper": "0.21"}, DIFFERS),
        ({"paper": "1.8"}, INCONCLUSIVE),  # coarser rounding
        ({"paper": "3.00"}, AGREES),  # the other cell
        ({"paper": "3.00", "where": {"n": 200}}, DIFFERS),
        ({"paper": "3.00", "pick": "lowest"}, DIFFERS),
        ({"paper": "2.00", "to": "2.78"}, AGREES),
        ({"paper": "1.00", "where": {"n": 1000}}, NOT_COVERED),
        ({"paper": "1.00", "where": {"true_link": "logit"}}, NOT_COVERED),
    ],
)
def test_a_mean_is_judged_by_the_interval_of_the_difference_and_the_margin(figure, expected):
    rows = observed("rmse", {(200, "probit"): 1 + WOBBLE, (500, "probit"): 3 + WOBBLE})
    assert verdict(rows, {"measure": "rmse"} | figure) == expected


@pytest.mark.parametrize(
    ("leads", "more", "expected"),
    [
        ([0.21, 0.21, -5], {}, AGREES),
        ([0.21, 0.19, 0.19], {}, DIFFERS),
        ([0.21, 0.19], {}, DIFFERS),  # half is not most
        ([0.19], {"margin": 0.3}, INCONCLUSIVE),
        ([0.21, 0.19, -5], {"margin": 0.3}, INCONCLUSIVE),
        ([0.19, -5, -5], {"margin": 0.3}, DIFFERS),
        ([0.29], {"denied": True}, AGREES),  # a sure lead, but too small to matter
        ([0.69], {"denied": True}, INCONCLUSIVE),
        ([0.71], {"denied": True}, DIFFERS),
        ([0.21], {"higher": ["logit", "loglog"]}, DIFFERS),
        ([0.21], {"higher": ["logit", "loglog"], "pairs": "any"}, AGREES),
        ([0.19], {"higher": ["logit", "loglog"], "pairs": "any", "margin": 0.3}, INCONCLUSIVE),
        ([0.21], {"higher": ["logit", "cloglog"]}, NOT_COVERED),
    ],
)
def test_an_ordering_must_hold_beyond_the_paired_error_in_most_cells(leads, more, expected):
    shared = np.random.default_rng(0).normal(0, 10, 100)  # which pairing removes
    cells = {}
    for n, lead in enumerate(leads):
        cells |= {
            (n, "probit"): shared,
            (n, "logit"): shared + lead + WOBBLE,
            (n, "loglog"): shared,
        }
    check = {"measure": "rmse", "by": "link", "higher": "logit", "lower": "probit"} | more
    margin = check.pop("margin", 0.5)
    assert verdict(observed("rmse", cells), check, margin=margin) == expected


def test_a_claim_agrees_only_if_every_check_with_a_say_does():
    rows = observed("aic", {(200, "probit"): 1 + WOBBLE})
    right, wrong = ({"measure": "aic", "paper": paper} for paper in ("1.0", "9.0"))
    elsewhere = right | {"where": {"n": 7}}
    assert verdict(rows, right, wrong) == verdict(rows, elsewhere, wrong) == DIFFERS
    assert verdict(rows, right, wrong | {"aside": True}) == AGREES
    assert verdict(rows, right, elsewhere) == verdict(rows, wrong, data="pisa") == NOT_COVERED


def test_cells_that_were_not_run_can_leave_a_check_open():
    rows = observed("rmse", {(200, "probit"): 1 + WOBBLE, (200, "logit"): 2.0})
    figure = {"measure": "rmse", "where": {"link": "probit"}}
    ordering = {"measure": "rmse", "by": "link", "higher": "logit", "lower": "probit"}
    checks = [figure | {"paper": "1.0"}, figure | {"paper": "9.0"}, ordering]
    checks.append(figure | {"paper": "1.0", "pick": "lowest"})
    assert [verdict(rows, check) for check in checks] == [AGREES, DIFFERS, AGREES, AGREES]
    partly = [verdict(rows, check, design={"n": [200, 500]}) for check in checks]
    assert partly == [AGREES, NOT_COVERED, NOT_COVERED, NOT_COVERED]


def test_a_win_against_fewer_links_than_the_papers_is_no_observation():
    fits = pd.DataFrame({"link": ["probit", "logit"], "loglik": [-1, -2], "quadrature": 5}).assign(
        condition="a", estimator="aq", replication=1, status="converged"
    )
    assert observe(fits, {"link": ["probit", "logit"]}).best.tolist() == [1, 0]
    assert observe(fits, study().claims.design).best.isna().all()


def test_a_file_without_themes_or_margins_keeps_the_digest_that_old_reports_hold():
    check = {"what": "w", "measure": "rmse", "paper": "0.1"}
    claims = Claims(
        source="s", replications=9, design={}, claims=[{"says": "c", "checks": [check]}]
    )
    assert report_settings(claims) == {"claims": "ae01ce23e8a7"}  # by version 0.1.0
    bundled = study().claims
    assert Claims.model_validate(bundled.model_dump(mode="json")) == bundled


def test_claims_are_told_by_theme_and_never_tallied():
    rows = observed("aic", {(200, "probit"): 1 + WOBBLE})
    listed = [
        {"says": "", "theme": theme, "checks": [{"what": "", "measure": "aic", "paper": paper}]}
        for theme, paper in [("A", "9"), ("A", "9"), ("B", "1"), ("B", "9"), ("C", "3.0")]
    ]
    given = {"source": "", "replications": 100, "design": {}, "claims": listed}
    claims = Claims(**given, themes={name: {"says": "So."} for name in "ABC"})
    assert list(against_the_paper(claims, judge(claims, {"simulation": rows}))) == [
        "A, in the paper: So. This study differs.",
        "B, in the paper: So. This study partly agrees.",
        "C, in the paper: So. This study is inconclusive.",
    ]
    with pytest.raises(ValueError, match="claim 3 needs one of the themes"):
        Claims(**given, themes={"A": {"says": ""}})


def test_all_the_rows_have_no_monte_carlo_error():
    rows = pd.DataFrame({"factors": 2, "link": ["logit", "probit"], "aic_all_rows": [10, 11]})
    check = {"measure": "aic_all_rows", "by": "link", "higher": "probit", "lower": "logit"}
    for aic, expected in [([10, 11], AGREES), ([11, 10], DIFFERS), ([10, np.nan], NOT_COVERED)]:
        assert verdict(rows.assign(replication=1, aic_all_rows=aic), check, data="pisa") == expected
