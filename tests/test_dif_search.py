"""The search for partial invariance: negligible DIF, and factors without invariant anchors."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import draw
from scipy.special import ndtr

import aqcfa
from aqcfa.display import reports
from aqcfa.inference.anchors import find_anchors
from aqcfa.model.specification import Setting, specify

ONE_FACTOR = "F =~ y1 + y2 + y3 + y4 + y5 + y6"
TWO_FACTORS = "F =~ y1 + y2 + y3 + y4; G =~ y5 + y6 + y7"
THRESHOLDS = np.array([-0.6, 0.6])


def draw_groups(intercept_differences, n, items_per_factor=(6,)):
    """Draw two groups with equal factor means. Every loading is 1."""
    identity = np.eye(len(items_per_factor))
    loadings = np.repeat(identity, items_per_factor, axis=0)
    shifts = np.c_[intercept_differences]
    return pd.concat(
        draw(g, n, loadings, 0.4 + 0.6 * identity, THRESHOLDS - g * shifts).assign(g=g)
        for g in (0, 1)
    )


@pytest.mark.parametrize("estimator", ["aq", "dwls", "ml"])
def test_negligible_dif_stays_constrained(estimator):
    data = draw_groups([0.04, -0.04] * 3, 20_000)
    ladder = aqcfa.invariance(ONE_FACTOR, data, group="g", estimator=estimator)
    assert (ladder.constraints["pvalue_holm"] < 0.05).any()
    assert ladder.partial == ()
    assert len(ladder.anchors["F"]) == 6
    assert abs(ladder.means["est"].item()) < 2 * ladder.means["se"].item()
    assert "Rejected but negligible" in ladder.summary()


def test_real_dif_is_freed_among_negligible_dif():
    data = draw_groups([0.3, 0, 0.04, -0.04, 0.04, -0.04], 20_000)
    ladder = aqcfa.invariance(ONE_FACTOR, data, group="g", link="probit")
    assert ladder.partial == ("y1|t1", "y1|t2")
    assert ladder.anchors == {"F": ("y2", "y3", "y4", "y5", "y6")}
    partial_mean = ladder.means.iloc[-1]
    assert abs(partial_mean["est"]) < 2 * partial_mean["se"]
    factor = np.random.default_rng(0).normal(size=(10**5, 1))
    differences = (ndtr(factor + 0.3 - THRESHOLDS) - ndtr(factor - THRESHOLDS)).sum(axis=1)
    expected_dmacs = np.sqrt(np.mean(differences**2) / data.groupby("g")["y1"].var().mean())
    assert_allclose(ladder.constraints["dmacs"][0], expected_dmacs, atol=0.02)


@pytest.fixture(scope="module")
def split_data():
    """Half of F's items are shifted, which no data can tell from the other half's being so."""
    return draw_groups([0.5, 0.5, 0, 0, 0, 0, 0], 3000, (4, 3))


def test_no_output_has_the_mean_of_a_factor_without_anchors(split_data, tmp_path, monkeypatch):
    ladder = aqcfa.invariance(TWO_FACTORS, split_data, group="g", link="probit", quadrature=5)
    assert ladder.anchors == {"F": (), "G": ("y5", "y6", "y7")}
    means = ladder.means.set_index("factor").drop(columns=["level", "group"])
    assert means.loc["F"].isna().all(axis=None)
    assert means.loc["G"].notna().all(axis=None)

    warning = "No invariant anchors were found for F,"
    summary = ladder.summary()
    assert warning in summary.split("\n\n")[0]
    mean_rows = [line.split() for line in summary.split("Factor means")[1].splitlines()]
    assert {row[0] for row in mean_rows if {"scalar", "partial"} & {*row}} == {"G"}

    record = json.loads(ladder.to_json())
    assert record["means_withheld"].startswith(warning)
    assert [row["est"] for row in record["means"] if row["factor"] == "F"] == [None, None]

    monkeypatch.setattr(reports, "saved", lambda plot, ending: b"")  # drawing is slow
    ladder.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert warning in page
    assert "report the configural model" in page
    means_table = page.split('id="means"')[1].split("</table>")[0]
    assert (">F<" in means_table, ">G<" in means_table) == (False, True)


def test_anchors_that_the_user_chooses_are_accepted(split_data):
    exempt = "y1|t1,y1|t2,y2|t1,y2|t2"
    options = {"group": "g", "link": "probit", "quadrature": 5, "group_partial": exempt}
    ladder = aqcfa.invariance(TWO_FACTORS, split_data, **options)
    assert ladder.anchors["F"] == ("y3", "y4")
    assert (ladder.means["est"].abs() < 2 * ladder.means["se"]).all()


def test_anchors_that_disagree_are_not_anchors():
    data = draw_groups([0.6, 0, -0.6], 3000, (3,))
    ladder = aqcfa.invariance("F =~ y1 + y2 + y3", data, group="g", link="probit")
    assert ladder.constraints.query("freed")["item"].nunique() == 1
    assert ladder.flagged_items
    assert ladder.anchors == {"F": ()}


def test_a_general_factor_without_anchors_leaves_its_specific_factors_without():
    text = f"{ONE_FACTOR}; S =~ y4 + y5 + y6"

    def build_model(*group_partial):
        setting = Setting(("a", "b"), ("loadings", "thresholds"), group_partial)
        return specify(text, "variance", orthogonal=True, setting=setting)

    assert find_anchors(build_model(), build_model("F=~y1"), ())["S"] == ("y4", "y5", "y6")
    assert find_anchors(build_model(), build_model("F=~y1"), ["y2"]) == {"F": (), "S": ()}


def test_a_factor_of_two_items_does_not_block_the_search_in_another():
    loadings = np.c_[np.ones(6), [0.6, 0.6, 0, 0, 0, 0]]
    shifts = np.c_[[0.6, 0, 0, 0, 0, 0]]
    data = pd.concat(
        draw(g, 2000, loadings, np.eye(2), THRESHOLDS - g * shifts).assign(g=g) for g in (0, 1)
    )
    model = f"{ONE_FACTOR}; E =~ 1*y1 + 1*y2; E ~~ NA*E + 0*F"
    ladder = aqcfa.invariance(model, data, group="g", link="probit", quadrature=5)
    assert ladder.anchors == {"F": ("y3", "y4", "y5", "y6"), "E": ()}
    mean = ladder.means.query("factor == 'F'").iloc[-1]
    assert abs(mean["est"]) < 2.5 * mean["se"]
