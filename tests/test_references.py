"""Agreement with other programs: stored results from R, and published values on real data."""

import json

import numpy as np
import pandas as pd
import pytest
from examples import ROOT
from numpy.testing import assert_allclose
from oracle import LINKS, brute_force_loglik

import aqcfa

STORED = ROOT / "tests" / "reference"
FROM_R = json.loads((STORED / "results.json").read_text())
OUTSIDE = ROOT.parent / "shared" / "data"
needs_outside_data = pytest.mark.skipif(
    not OUTSIDE.is_dir(), reason="other people's data, which are not part of this repository"
)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("free", "F1 =~ y1 + y2 + y3 + y4\nF2 =~ y4 + y5 + y6 + y7"),
        ("constrained", "F1 =~ a*y1 + a*y2 + y3 + y4\nF2 =~ y4 + y5 + y6 + 1*y7"),
    ],
)
def test_r_mirt(name, text):
    theirs = FROM_R["mirt"][name]
    frame = pd.read_csv(STORED / "two_factors.csv")
    fit = aqcfa.fit(text, frame, link="logit", quadrature=31, scaling="variance")
    assert fit.status == "converged"
    assert_allclose(
        [fit.loglik, fit.aic, fit.bic],
        [theirs[k] for k in ("loglik", "aic", "bic")],
        rtol=0,
        atol=1e-3,
    )
    rows = fit.parameters.query("lhs != rhs")
    # mirt's intercepts are thresholds negated, and its EM stops a little short of the maximum.
    est, se = (theirs[column] for column in ("est", "se"))
    expected = [*est["loadings"], est["correlation"], *np.negative(est["intercepts"])]
    assert_allclose(rows.est, expected, atol=2e-3)
    expected = [
        *(0 if x == "NA" else x for x in se["loadings"]),
        se["correlation"],
        *se["intercepts"],
    ]
    assert_allclose(rows.se, expected, rtol=5e-3)


@pytest.mark.parametrize("theirs", FROM_R["clmm2"], ids=lambda r: f"{r['link']}-{r['quadrature']}")
def test_r_ordinal_at_the_same_order(theirs):
    frame = pd.read_csv(STORED / "one_factor.csv")
    text = "F =~ " + " + ".join(f"a*{item}" for item in frame)
    fit = aqcfa.fit(text, frame, link=theirs["link"], quadrature=theirs["quadrature"])
    assert fit.loglik == pytest.approx(theirs["loglik"], abs=1e-4)
    assert fit.parameters.est[0] == pytest.approx(theirs["loading"], abs=1e-4)
    # clmm2's Hessian comes from differences.
    assert fit.parameters.se[0] == pytest.approx(theirs["loading_se"], rel=2e-3)


@pytest.mark.parametrize("link", LINKS)
def test_links_are_named_as_in_r_clm(link):
    fit = aqcfa.fit("F =~ 0*y1", pd.read_csv(STORED / "one_factor.csv"), link=link, quadrature=1)
    thresholds = fit.parameters.query("op == '|'")
    assert_allclose(thresholds.est, FROM_R["clm"][link]["est"], atol=1e-5)
    assert_allclose(thresholds.se, FROM_R["clm"][link]["se"], atol=1e-5)


def pisa(scale):
    frame = pd.read_csv(OUTSIDE / "pisa2018_tur.csv")
    return frame.filter(like=scale)


def fit_pisa(link, points):
    text = "\n".join(f"{scale} =~ " + " + ".join(pisa(scale)) for scale in ("ST214", "ST216"))
    return aqcfa.fit(text, pisa("ST").dropna().head(1000), link=link, quadrature=points)


@needs_outside_data
def test_pisa_as_in_r_mirt():
    fit = fit_pisa("logit", 41)
    slopes = [2.950, 2.493, 3.774, 2.990, 1.850, 1.769, 1.796, 2.026, 2.202, 2.512]
    assert fit.loglik == pytest.approx(-10690.1376, abs=1e-4)
    assert_allclose(fit.estimates[:11], [*slopes, 0.444], atol=1e-3)


@needs_outside_data
@pytest.mark.parametrize(
    ("points", "logliks"),
    [
        (5, [-10832.3354, -10694.3861, -10683.4186, -10951.1253]),
        (8, [-10830.6600, -10690.3824, -10679.7098, -10947.5996]),
        (15, [-10830.5904, -10690.1465, -10678.8685, -10947.6975]),
        (41, [-10830.5900, -10690.1376, -10678.8267, -10947.6892]),
    ],
)
def test_pisa_as_in_a_separate_implementation(points, logliks):
    assert_allclose([fit_pisa(link, points).loglik for link in LINKS], logliks, rtol=0, atol=1e-4)


@needs_outside_data
@pytest.mark.parametrize(
    ("points", "logliks"),
    [
        # Probit at one point is the formula's value in plain numpy; clmm2 gives -1117.9399.
        (1, [-1117.7827, -1103.1638, -1092.5422, -1143.2810]),
        (5, [-1113.2352, -1097.7425, -1090.9557, -1129.2618]),
        (8, [-1112.7204, -1096.4687, -1089.8080, -1128.3169]),
    ],
)
def test_pisa_with_equal_loadings_as_in_r_ordinal(points, logliks):
    frame = pisa("ST214").dropna().head(300)
    text = "F =~ " + " + ".join(f"a*{item}" for item in frame)
    ours = [aqcfa.fit(text, frame, link=link, quadrature=points).loglik for link in LINKS]
    assert_allclose(ours, logliks, rtol=0, atol=1e-3)


@needs_outside_data
def test_mplus():
    frame = pd.read_csv(OUTSIDE / "mplus_graded.csv")
    fit = aqcfa.fit("F =~ A1 + A2 + A3 + A4", frame, link="logit", quadrature=15)
    thresholds = [rows.est for _, rows in fit.parameters.query("op == '|'").groupby("lhs")]
    exact = brute_force_loglik(frame + 1.0, fit.estimates[:4, None], [[1]], thresholds, "logit")
    assert fit.loglik == pytest.approx(exact, abs=1e-4)
    # Mplus's figure has an integration error: it lies 0.0013 under the exact integral.
    assert fit.loglik == pytest.approx(-1837.245, abs=2e-3)
    assert_allclose(fit.parameters.est[:4], [0.893, 1.852, 1.078, 1.394], atol=1e-3)
    assert_allclose(fit.parameters.se[:4], [0.161, 0.354, 0.181, 0.233], atol=1e-3)
