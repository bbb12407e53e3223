"""`link="auto"`: the fit with the lowest AIC, in every function that takes a link."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from examples import ONE, Example
from typer.testing import CliRunner

import aqcfa
from aqcfa.cli import app
from aqcfa.display.links import describe_link_selection
from aqcfa.display.methods import methods_paragraph
from aqcfa.estimation.link_selection import select_link
from aqcfa.model.links import LINKS

SCALE = Example(
    "F =~ y1 + y2 + y3 + y4", [[1.5], [1.2], [1.8], [1.4]], [[1]], [[-1.2, 0, 1.1, 2.2]] * 4
)
EQUAL_LOADINGS = "F =~ NA*y1 + a*y1 + a*y2 + a*y3 + a*y4; F ~~ 1*F"


@pytest.fixture(scope="module")
def data():
    return SCALE.draw(1500, "loglog")


@pytest.fixture(scope="module")
def selected_fit(data):
    return aqcfa.fit(SCALE.text, data, link="auto")


def test_auto_returns_the_fit_with_the_lowest_aic(data, selected_fit):
    fits = {link: aqcfa.fit(SCALE.text, data, link=link) for link in LINKS}
    assert selected_fit.link == min(fits, key=lambda link: fits[link].aic) == "loglog"
    pd.testing.assert_frame_equal(selected_fit.parameters, fits["loglog"].parameters)
    record = json.loads(selected_fit.to_json())
    assert record["link"] == "loglog"
    assert {row["link"]: row["aic"] for row in record["link_selection"]["links"]} == {
        link: fit.aic for link, fit in fits.items()
    }
    assert "The loglog link was chosen by AIC: probit" in selected_fit.summary()
    paragraph = methods_paragraph(selected_fit)
    assert "chosen by AIC" in paragraph
    assert all(f"{link} {fit.aic:.2f}" in paragraph for link, fit in fits.items())
    assert "link_selection" not in json.loads(fits["loglog"].to_json())
    assert "AIC" not in methods_paragraph(fits["loglog"])


def test_failed_links_are_not_eligible_unless_all_failed(data, selected_fit):
    fits = selected_fit.link_fits
    fallback = select_link(fits | {"loglog": replace(fits["loglog"], status="improper")})
    assert fallback.aic == sorted(fit.aic for fit in fits.values())[1]
    assert "(improper, so not eligible)" in describe_link_selection(fallback)[0]
    unsettled = select_link(fits | {"loglog": replace(fits["loglog"], status="unsettled")})
    assert (unsettled.link, unsettled.status) == ("loglog", "unsettled")
    failed = aqcfa.fit(SCALE.text, data, link="auto", max_iterations=1)
    assert failed.status == "iteration_limit"
    assert describe_link_selection(failed)[0].startswith("No link converged")


def test_equivalent_links_are_reported_as_tied():
    saturated = Example("F =~ y1 + y2 + y3", [[1.0], [1.2], [0.8]], [[1]], [[0.2]] * 3)
    fit = aqcfa.fit(saturated.text, saturated.draw(500), link="AUTO")
    near_tie = replace(fit.link_fits["logit"], loglik=fit.link_fits["probit"].loglik)
    tied = select_link({"probit": fit.link_fits["probit"], "logit": near_tie})
    assert tied.link == "probit"
    assert "logit is within the integration error" in describe_link_selection(tied)[1]


def test_auto_keeps_the_keying_and_names_negative_loadings():
    fit = aqcfa.fit(ONE.text, ONE.draw(800), link="auto")
    assert fit.responses.reversed_items == ()
    assert "Some items load negatively: y3." in fit.summary()


def test_nested_fits_are_tested_under_one_link(data, selected_fit):
    restricted = aqcfa.fit(EQUAL_LOADINGS, data, link="auto")
    expected = 2 * (selected_fit.loglik - restricted.link_fits["loglog"].loglik)
    other_choice = replace(restricted.link_fits["logit"], link_fits=restricted.link_fits)
    for fits in ((other_choice, selected_fit), (selected_fit, other_choice)):
        test = aqcfa.likelihood_ratio_test(*fits)
        assert test.uncorrected == pytest.approx(expected)
        assert "loglog link, which was chosen by AIC" in test.note
    explicit = aqcfa.fit(EQUAL_LOADINGS, data, link="probit")
    expected = 2 * (selected_fit.link_fits["probit"].loglik - explicit.loglik)
    assert aqcfa.likelihood_ratio_test(selected_fit, explicit).uncorrected == pytest.approx(
        expected
    )


def test_check_quadrature_selects_the_link_once(data):
    series = aqcfa.check_quadrature(SCALE.text, data, link="auto", orders=[1, 5, 9])
    assert [(fit.link, fit.quadrature) for fit in series.fits] == [
        ("loglog", order) for order in (1, 5, 9)
    ]
    assert json.loads(series.to_json())["link_selection"]["criterion"] == "aic"


def test_the_command_saves_the_selected_link(data, selected_fit, tmp_path):
    data.to_csv(data_path := tmp_path / "data.csv", index=False)
    arguments = ["fit", str(data_path), "--model", SCALE.text, "--link", "auto"]
    result = CliRunner().invoke(app, [*arguments, "--save", str(tmp_path / "fit.json")])
    assert result.exit_code == 0
    saved = aqcfa.load(tmp_path / "fit.json")
    assert saved.link == "loglog"
    np.testing.assert_allclose(saved.scores(data), selected_fit.scores(), atol=1e-6)


def test_auto_is_refused_without_a_link_and_offered_for_an_unknown_one(data):
    with pytest.raises(aqcfa.ModelError, match="does not apply to the estimator dwls"):
        aqcfa.fit(SCALE.text, data, link="auto", estimator="dwls")
    with pytest.raises(aqcfa.ModelError, match=r"no link 'best'.* Use auto"):
        aqcfa.fit(SCALE.text, data, link="best")
