"""The integration error that is printed for a fixed number of points, against many points."""

import numpy as np
import pytest
from examples import ONE, Example

import aqcfa
from aqcfa.inference import integration_error
from aqcfa.inference.integration_error import estimate_integration_error

SKEWED = Example("F =~ y1 + y2 + y3 + y4 + y5 + y6", [[1.7]] * 6, [[1]], [[2.4]] * 6)
DATA = SKEWED.draw(1000).assign(half=np.arange(1000) % 2)


@pytest.mark.parametrize(
    ("quadrature", "options"),
    [
        (3, {}),
        (5, {"link": "logit", "scaling": "marker"}),
        (5, {"estimator": "gh", "se": "sandwich"}),
        (3, {"group": "half", "group_equal": "loadings,thresholds"}),
    ],
    ids=str,
)
def test_the_estimate_agrees_with_a_fit_at_101_points(quadrature, options):
    fit = aqcfa.fit(SKEWED.text, DATA, quadrature=quadrature, **options)
    accurate = aqcfa.fit(SKEWED.text, DATA, quadrature=101, **options | {"estimator": "aq"})
    actual, expected = fit.parameters, accurate.parameters
    se_ratios = (actual["std_se"] / expected["std_se"])[expected["std_se"] > 1e-9]
    error = estimate_integration_error(fit).error
    assert error.share > 5
    assert error.loglik == pytest.approx(abs(fit.loglik - accurate.loglik), abs=0.05)
    assert error.estimate == pytest.approx((actual["std"] - expected["std"]).abs().max(), abs=0.001)
    assert error.se == pytest.approx((se_ratios - 1).abs().max(), abs=0.01)


def test_too_few_points_are_named_in_the_summary_and_the_report(tmp_path):
    fit = aqcfa.fit(SKEWED.text, DATA, quadrature=3)
    assert (fit.status, fit.message) == ("converged", "")
    row = estimate_integration_error(fit).row
    actual, expected = fit.parameters.iloc[row], aqcfa.fit(SKEWED.text, DATA).parameters.iloc[row]
    assert actual["op"] == "=~"
    assert actual["std"] - expected["std"] > 5 * actual["std_se"]
    fit.report(tmp_path / "report.html")
    fit.export(tmp_path / "estimates.md")
    for text in [fit.summary(), *(path.read_text("utf-8") for path in tmp_path.iterdir())]:
        text = " ".join(text.split())
        assert "Estimated integration error of quadrature=3" in text
        assert f"here and {expected['std']:.3f} ({expected['std_se']:.3f}) there" in text
        assert "for results that you publish" in text


def test_enough_points_need_no_remedy():
    summary = aqcfa.fit(ONE.text, ONE.draw(300), quadrature=21).summary()
    assert "Estimated integration error" in summary
    assert "publish" not in summary


def test_a_reflected_factor_is_no_integration_error():
    fit = aqcfa.fit(ONE.text, ONE.draw(300), quadrature=21)
    signs = fit.model.nearest_estimates(np.where(fit.parameters["op"] == "=~", -1.0, 1.0))
    reflected = type(fit)(
        **fit.contents()
        | {
            "estimates": fit.estimates * signs,
            "covariance": fit.covariance * np.outer(signs, signs),
        }
    )
    assert estimate_integration_error(reflected).is_accurate


def test_only_the_first_summary_of_a_fixed_number_of_points_refits(monkeypatch):
    refits = []

    def record_refit(*arguments):
        refits.append(fit_by_quadrature(*arguments))
        return refits[-1]

    fit_by_quadrature = integration_error.fit_by_quadrature
    monkeypatch.setattr(integration_error, "fit_by_quadrature", record_refit)
    for options in {}, {"estimator": "dwls"}:
        assert "integration error" not in aqcfa.fit(SKEWED.text, DATA, **options).summary()
    fit = aqcfa.fit(SKEWED.text, DATA, quadrature=3)
    fit.to_json()
    assert not refits
    assert fit.summary() == fit.summary()
    assert len(refits) == 1


def test_many_factors_need_no_grid():
    model = "\n".join(f"F{k} =~ y{3 * k + 1} + y{3 * k + 2} + y{3 * k + 3}" for k in range(12))
    loadings = np.kron(np.eye(12), [[1.0], [1.2], [1.4]])
    data = Example(model, loadings, 0.7 * np.eye(12) + 0.3, [[-0.6, 0.7]] * 36).draw(400)
    comparison = estimate_integration_error(aqcfa.fit(model, data, quadrature=1))
    assert comparison.reference_status == "converged"
    assert not comparison.is_accurate
