"""dwls, uls, wls and ml: their parts against brute force, their invariances and their refusals."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from examples import MIXED, TWO
from numpy.testing import assert_allclose
from oracle import differentiate, draw
from scipy import integrate, optimize, stats

import aqcfa
from aqcfa.data.frames import responses_from_frame
from aqcfa.estimation.covariance import least_squares
from aqcfa.estimation.estimate import estimate
from aqcfa.estimation.options import Options
from aqcfa.estimation.statistics import influence, polychorics
from aqcfa.estimation.statistics.bivariate import Cuts, cell_probabilities
from aqcfa.model.specification import specify
from aqcfa.model.structure import structure_of

NAMES = ["dwls", "uls", "wls", "ml"]
each = pytest.mark.parametrize("estimator", NAMES)


def from_table(table):
    rows = [(a + 1, b + 1) for (a, b), count in np.ndenumerate(table) for _ in range(count)]
    return pd.DataFrame(rows, columns=["y1", "y2"])


def sample_of(frame, weighted=True):
    return polychorics.estimate_polychorics(responses_from_frame(frame, list(frame)), weighted)


def integrated_cells(first, second, rho):
    def cell(a, b):
        def strip(x):
            return stats.norm.pdf(x) * np.diff(stats.norm.cdf((b - rho * x) / (1 - rho**2) ** 0.5))

        return integrate.quad_vec(strip, *a, epsabs=1e-14)[0]

    first, second = (np.array([-9, *cuts, 9]) for cuts in (first, second))
    return np.array([cell(first[a : a + 2], second) for a in range(len(first) - 1)])


@pytest.mark.parametrize("rho", [-0.999, -0.89, -0.3, 0.0, 0.69, 0.97])
def test_cell_probabilities_and_their_derivatives(rho):
    cuts = Cuts(np.c_[[-2.5, -0.1, 1.2]], np.c_[[-1.1, 0.0, 2.4]])
    chance, slope, curvature = cell_probabilities(cuts, np.array([rho]))
    assert_allclose(chance[..., 0], integrated_cells(*np.squeeze(cuts), rho), atol=5e-11)
    rates = differentiate(lambda x: cell_probabilities(cuts, x)[:2], np.array([rho]), 1e-5)[0]
    assert_allclose([slope, curvature], rates, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_a_polychoric_correlation_maximises_its_tables_likelihood(seed):
    slope = [0.2, 1, -1, 2, -4, 6][seed]
    frame = draw(seed, 400, [[abs(slope)], [slope]], [[1]], [[-1, 0.2, 2], [-0.5, 1]], "logit", 0.1)
    sample, table = sample_of(frame), pd.crosstab(frame.y1, frame.y2).to_numpy()
    shares = [frame[item].value_counts(normalize=True).sort_index().cumsum() for item in frame]
    first, second = (stats.norm.ppf(share.to_numpy()[:-1]) for share in shares)
    assert_allclose(sample.thresholds, [*first, *second])

    def misfit(rho):
        corners = np.stack(np.meshgrid([-9, *first, 9], [-9, *second, 9], indexing="ij"), -1)
        below = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(corners)
        return -(table * np.log(np.maximum(np.diff(np.diff(below), axis=0), 1e-99))).sum()

    best = optimize.minimize_scalar(misfit, bounds=(-0.99, 0.99), options={"xatol": 1e-7})
    assert sample.correlations[0, 1] == pytest.approx(best.x, abs=1e-6)


def test_one_wild_answer_does_not_hold_a_high_correlation_down():
    frame = draw(0, 3000, [[5], [5]], [[1]], [[-8, -2.5, 2.5, 8]] * 2)
    clean = sample_of(frame).correlations[0, 1]
    frame.iloc[0] = [1, 5]
    assert clean > 0.95
    assert sample_of(frame).correlations[0, 1] == pytest.approx(clean, abs=1e-3)


@pytest.mark.parametrize("people", [15, 150])
def test_products_of_influences_do_not_depend_on_how_they_are_cut_up(people, monkeypatch):
    frame = draw(0, people, np.full((9, 1), 0.5), [[1]], [[-0.4, 0.4]] * 9, missing=0.03)
    whole = sample_of(frame, weighted=False)
    covariance, first = whole.influence.among(slice(None)), len(whole.thresholds)
    assert_allclose(covariance.diagonal(), whole.variances)
    monkeypatch.setattr(influence, "_BLOCK", 7)
    monkeypatch.setattr(polychorics, "_CELLS_AT_ONCE", 100)
    parts, weights = sample_of(frame, weighted=False).influence, np.linspace(1, 2, 36)
    weighted = covariance[first:, first:] * weights
    assert parts.squared_norm(weights, first) == pytest.approx(np.trace(weighted @ weighted), 1e-5)
    product = parts.times(weights[:, None], slice(first, None))[:, 0]
    assert_allclose(product, covariance[:, first:] @ weights, atol=1e-4)


@each
def test_the_discrepancys_derivatives_are_exact(estimator):
    cuts = "" if estimator == "ml" else "; y2 + y5 | t*t1; y3 | 0*t2"
    text = f"{MIXED.text}; y1 ~~ a*y5{cuts}"
    minimum = aqcfa.fit(text, MIXED.draw(600), estimator=estimator, scaling="variance").minimum
    structure, discrepancy = structure_of(minimum.model), minimum.discrepancy
    where = minimum.estimates * 1.05

    def derivatives(estimates):
        implied = structure.at(estimates)
        misfit, directions = discrepancy.at(implied), structure.directions(implied)
        hessian = discrepancy.curvature(
            misfit, directions, discrepancy.information(misfit, directions)
        )
        hessian = structure.tie_both(hessian - structure.second_order(implied, misfit.by_entry))
        return misfit.value / 2, -structure.tie(misfit.descent(directions)), hessian

    _, gradient, hessian = derivatives(where)
    assert_allclose(gradient, differentiate(lambda x: derivatives(x)[0], where), atol=1e-8)
    assert_allclose(hessian, differentiate(lambda x: derivatives(x)[1], where), atol=1e-8)


@each
def test_order_scaling_and_keying_change_nothing_that_matters(estimator):
    frame, options = MIXED.draw(500, seed=4), {"estimator": estimator, "robust": estimator == "ml"}
    texts = [
        "F1 =~ y1 + y2 + y3 + y4; F2 =~ y5 + y6 + y7",
        "F2 =~ y7 + y6 + y5; F1 =~ y4 + y2 + y3 + y1",
    ]
    base = aqcfa.fit(texts[0], frame, **options)
    wide = aqcfa.fit(texts[0] + "; y4 ~~ y5; F2 =~ y4", frame, **options)
    for other in [
        aqcfa.fit(texts[1], frame.sample(frac=1, random_state=0), **options),
        aqcfa.fit(texts[1], frame, scaling="marker", **options),
        aqcfa.fit(texts[0], frame, reverse="y2", **options),
    ]:
        assert other.measures == pytest.approx(base.measures, rel=1e-4, nan_ok=True)
        ours, theirs = (f.parameters.query("op == '=~'").sort_values("rhs") for f in (base, other))
        columns = ["std", "std_se"]
        assert_allclose(ours[columns].abs(), theirs[columns].abs(), atol=1e-5)
        assert_allclose(theirs["std_unit"], theirs["std"])
        if not other.responses.reversed_items:
            tests = [aqcfa.likelihood_ratio_test(wide, fit).chisq for fit in (base, other)]
            assert tests[0] == pytest.approx(tests[1], rel=1e-4)


@pytest.mark.parametrize("scaling", ["variance", "marker"])
def test_ml_does_not_mind_the_units(scaling):
    frame, options = TWO.draw(300), {"estimator": "ml", "robust": True, "scaling": scaling}
    base = aqcfa.fit(TWO.text, frame, **options)
    other = aqcfa.fit(
        TWO.text, frame * [1e-7, 1e-5, 3, 1e6, 1, 0.1] + [0, 0, 1e6, 0, 0, 0], **options
    )
    assert other.status == "converged"
    columns = ["std", "std_se"]
    assert_allclose(other.parameters[columns], base.parameters[columns], atol=1e-6)
    assert other.measures["chisq.scaled"] == pytest.approx(base.measures["chisq.scaled"])
    assert_allclose(other.modification_indices().mi, base.modification_indices().mi, atol=1e-4)


def test_with_missing_answers_the_test_and_the_intervals_hold_their_levels():
    truth, rejected, covered = np.array(TWO.loadings).sum(axis=1), [], []
    for seed in range(200):
        frame = draw(seed, 400, *TWO.matrices, missing=0.15)
        fit = aqcfa.fit(TWO.text, frame, estimator="dwls")
        errors = (fit.parameters["std"][:6] - truth / np.hypot(truth, 1)) / fit.parameters[
            "std_se"
        ][:6]
        rejected.append(fit.measures["pvalue.scaled"] < 0.1)
        covered.append(np.abs(errors) < 1.96)
    assert np.mean(rejected) == pytest.approx(0.1, abs=3 * np.sqrt(0.09 / 200))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


def test_empty_cells_are_counted_and_an_endless_table_gets_half_a_person():
    table = np.array([[60, 10, 4], [12, 0, 0], [5, 0, 0]])
    moved = 2 * table + np.pad([[1, -1], [-1, 1]], (0, 1))
    expected = sample_of(from_table(moved)).correlations[0, 1]
    for weighted in (True, False):
        sample = sample_of(from_table(table), weighted)
        assert sample.correlations[0, 1] == pytest.approx(expected, abs=1e-6)
        assert (sample.empty_cells.tolist(), sample.adjusted) == ([4], (("y1", "y2"),))
        assert bool(sample.weightless) == (sample.variances[-1] > 1e9) == weighted
    mirrored = sample_of(from_table(table[::-1]), weighted=False)
    assert mirrored.correlations[0, 1] == pytest.approx(-expected, abs=1e-6)
    printed = aqcfa.fit("F =~ 1*y1 + y2", from_table(table), estimator="uls", std_lv=True).summary()
    assert "Empty cells: 4, in 1 of the 1" in printed


@each
def test_statuses(estimator):
    correlations = np.array([[1, 0.7, 0.7], [0.7, 1, 0.3], [0.7, 0.3, 1]])
    scores = np.random.default_rng(0).multivariate_normal(np.zeros(3), correlations, 800)
    frame = pd.DataFrame(np.digitize(scores, [-1, 0, 1]), columns=["a", "b", "c"])
    heywood = aqcfa.fit("F =~ a + b + c", frame, estimator=estimator)
    assert (heywood.status, heywood.message[:22]) == ("improper", "The communality of a i")
    assert heywood.summary().startswith("NOT CONVERGED")
    assert aqcfa.fit(TWO.text, TWO.draw(300), estimator=estimator, max_iterations=1).status == (
        "iteration_limit"
    )
    # Every row of the first factor's items meets every row of the second's: no correlation at all.
    crossed = TWO.draw(150)[["y1", "y2", "y3"]].merge(TWO.draw(60)[["y5", "y6"]], how="cross")
    text = "F =~ y1 + y2 + y3; G =~ y5 + y6"
    apart = aqcfa.fit(text, crossed, estimator=estimator, levels=[1, 2, 3, 4])
    assert apart.status == "singular_information"
    assert np.isnan(apart.parameters.se[0])


def test_impossible_errors_are_improper_and_a_fixed_zero_error_is_not():
    frame = TWO.draw(500)
    fit = aqcfa.fit(TWO.text + "; y1 ~~ 0.9*y4", frame, estimator="uls")
    assert (fit.status, fit.message[:20]) == ("improper", "The errors of y1, y4")
    fit = aqcfa.fit(TWO.text + "; y1 | 2*t1", frame, estimator="uls")
    assert (fit.status, fit.message) == ("improper", "The thresholds of y1 do not rise.")
    fit = aqcfa.fit("F1 =~ y1 + y2 + y3; F2 =~ y4; y4 ~~ 0*y4", frame, estimator="ml")
    assert fit.status == "converged"
    assert fit.parameters.est[3] == pytest.approx(frame.y4.std(ddof=0))
    assert not fit.parameters.std_se.isna().any()


@each
def test_a_model_with_nothing_free_is_tested(estimator):
    rest = "y1 ~~ .3*y1; y2 ~~ .7*y2; y3 ~~ .3*y3"
    if estimator != "ml":
        rest = "y1 + y3 | -.5*t1 + .5*t2; y2 | -.7*t1 + 0*t2 + .7*t3"
    text = f"F =~ 0.6*y1 + 0.5*y2 + 0.7*y3; F ~~ 1*F; {rest}"
    fit = aqcfa.fit(text, TWO.draw(300), estimator=estimator)
    assert (fit.status, fit.iterations) == ("converged", 0)
    assert fit.measures["df"] == (6 if estimator == "ml" else 10)
    assert "Chi-square" in fit.summary()


FRAME = TWO.draw(200)
HALVES = FRAME.assign(y1=FRAME.y1[:100], y2=FRAME.y2[100:])


@pytest.mark.parametrize(
    ("more", "frame", "options", "cause"),
    [
        ("", FRAME, {"estimator": "gls"}, "estimators are aq, gh, dwls, uls, wls, ml"),
        ("", FRAME, {"estimator": "ml", "link": "probit"}, "link does not apply.* for aq and gh"),
        ("", FRAME, {"estimator": "dwls", "quadrature": 0}, "quadrature does not apply"),
        ("", FRAME, {"estimator": "uls", "se": "sandwich"}, "se does not apply"),
        ("", FRAME, {"robust": True}, "robust does not apply.* for ml"),
        ("", FRAME, {"estimator": "wls", "n": 200}, "n does not apply"),
        ("", FRAME, {"estimator": "ml", "likelihood": "t"}, "'normal' or 'wishart'"),
        ("", FRAME, {"estimator": "gh", "quadrature": 1}, "at least 2 points"),
        ("; y1 ~~ y4", FRAME, {"estimator": "gh"}, "correlated errors are not supported"),
        ("; y1 | a*t1 + a*t2", FRAME, {"estimator": "dwls"}, "must rise"),
        ("; y2 | 1*t1 + 0*t3", FRAME, {"estimator": "wls"}, "must rise.*y2 . t1, y2 . t2, y2 . t3"),
        ("; y1 | t3", FRAME, {"estimator": "uls"}, "has 3 different answers"),
        ("; y1 | t1", FRAME, {"estimator": "ml"}, "is a threshold"),
        ("; y1 ~~ y1", FRAME, {"estimator": "dwls"}, "is an error variance"),
        ("; F1 ~~ 0*F2; y1 ~~ y2", FRAME, {"estimator": "dwls"}, "not identified.*y1 ~~ y2"),
        ("; F1 ~~ 0*F2; y1 ~~ y2", FRAME, {"estimator": "ml"}, "not identified.*y1 ~~ y2"),
        ("; y1 ~~ -9*y1", FRAME, {"estimator": "ml"}, "No items can have"),
        ("", FRAME.assign(y2=FRAME.y1), {"estimator": "dwls"}, "y1 and y2 have a perfect"),
        ("", FRAME.assign(y2=FRAME.y1), {"estimator": "ml"}, "y1, y2 are not positive definite"),
        ("", FRAME.assign(y2=1), {"estimator": "uls"}, "Every answer to y2"),
        ("", FRAME.assign(y2=1), {"estimator": "ml"}, "Every answer to y2"),
        ("", FRAME.replace({"y2": {4: np.inf}}), {"estimator": "ml"}, "y2 has the value inf"),
        ("", FRAME.replace({"y2": {4: 99}}), {"estimator": "ml"}, "y2 has 99"),
        ("", HALVES, {"estimator": "dwls"}, "y1 and y2 have no polychoric"),
        ("", HALVES, {"estimator": "ml"}, "0 of the 200 rows are complete"),
        ("", FRAME[:25], {"estimator": "wls"}, "weight matrix of wls is singular"),
    ],
)
def test_refusals_name_their_cause(more, frame, options, cause):
    with pytest.raises(aqcfa.AqcfaError, match=cause):
        aqcfa.fit(TWO.text + more, frame, **options)


@pytest.mark.parametrize(
    ("limit", "estimator"), [("MOST_FULLY_WEIGHTED", "wls"), ("MOST_PRODUCTS", "dwls")]
)
def test_limits(limit, estimator, monkeypatch):
    monkeypatch.setattr(least_squares, limit, 20)
    with pytest.raises(aqcfa.DataError, match="limit is"):
        aqcfa.fit(TWO.text, FRAME, estimator=estimator)


def test_ml_scores_coded_answers_by_their_codes():
    frame, model = MIXED.draw(300).replace({3: 4, 4: 5, 5: 6}), specify(MIXED.text)
    responses = responses_from_frame(frame, model.items, reverse="y3")
    coded = estimate(model, responses, Options(estimator="ml"))
    raw = aqcfa.fit(MIXED.text, frame, estimator="ml", reverse="y3")
    assert (coded.n, coded.link, coded.quadrature) == (len(frame.dropna()), None, None)
    assert coded.loglik == pytest.approx(raw.loglik)
    words = dict(enumerate("dbca", 1))
    worded = aqcfa.fit(TWO.text, FRAME.replace(words), estimator="ml", levels=list(words.values()))
    assert worded.loglik == pytest.approx(aqcfa.fit(TWO.text, FRAME, estimator="ml").loglik)


def test_the_catalogue_and_the_fits_import_only_what_they_need():
    script = """
import sys
import numpy as np
from aqcfa.data.responses import code_answers
from aqcfa.estimation.options import Options
from aqcfa.model.specification import specify
assert not {"numba", "scipy", "pandas"} & set(sys.modules)
answers = np.random.default_rng(0).integers(2, size=(4, 200))
responses = code_answers("abc", 1.0 * (answers[1:] + answers[0]), [None] * 3)
from aqcfa.estimation.estimate import estimate
from aqcfa.inference.measures import fit_measures
from aqcfa.inference.parameters import parameter_columns
for name in ("dwls", "uls", "wls", "ml"):
    fit = estimate(specify("F =~ a + b + c"), responses, Options(estimator=name))
    assert parameter_columns(fit) and fit_measures(fit)
assert not {"numba", "scipy.stats", "scipy.optimize"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_traits_and_methods_reach_the_lower_of_two_minima():
    generator = np.random.default_rng(5)
    traits, methods = np.repeat(np.eye(3), 3, axis=0), np.tile(np.eye(3), (3, 1))
    loadings = np.c_[
        traits * generator.uniform(0.5, 0.75, (9, 1)),
        methods * generator.uniform(0.25, 0.55, (9, 1)),
    ]
    implied = loadings @ (np.eye(6) + np.kron(np.diag([0.35, 0.2]), 1 - np.eye(3))) @ loadings.T
    np.fill_diagonal(implied, 1)
    latent = generator.multivariate_normal(np.zeros(9), implied, 300)
    frame = pd.DataFrame(np.digitize(latent, [-1, -0.3, 0.3, 1])).add_prefix("y")
    lines = [
        f"{name} =~ {' + '.join(frame.columns[column > 0])}"
        for name, column in zip("ABCMNO", loadings.T, strict=True)
    ]
    fit = aqcfa.fit("\n".join([*lines, "A + B + C ~~ 0*M + 0*N + 0*O"]), frame, estimator="ml")
    # lavaan 0.7-2 finds this one. The other lies at 13.717.
    assert (fit.status, round(fit.measures["chisq"], 3)) == ("converged", 13.150)


def test_a_code_of_nines_among_continuous_scores_must_be_declared():
    frame = TWO.draw(200) + np.random.default_rng(0).normal(size=(200, 6))
    coded = frame.assign(y2=frame.y2.mask(frame.index < 3, -999))
    with pytest.raises(aqcfa.DataError, match=r"y2 has -999.*--missing=-999"):
        aqcfa.fit(TWO.text, coded, estimator="ml")
    assert aqcfa.fit(TWO.text, coded, estimator="ml", missing=-999).n == 197
    on_the_scale = frame.assign(y2=(20 * frame.y2).mask(frame.index < 1, 99))
    assert aqcfa.fit(TWO.text, on_the_scale, estimator="ml").n == 200
