"""Thresholds that items share are matched by category, whichever categories each item lacks."""

import re
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import aqcfa

FAULTS = Path(__file__).parent / "faults"
DATA = pd.read_csv(FAULTS / "waves_empty_category.csv")  # a2 is never 5, and b2 never 1
MODEL = (FAULTS / "waves_empty_category.txt").read_text()
RENUMBERED = MODEL.replace("b2 | h21*t1 + h22*t2 + h23*t3", "b2 | h22*t1 + h23*t2")
ALL_FOUR = MODEL.replace("h23*t3", "h23*t3 + h24*t4")
WORDS = dict(enumerate(["never", "rarely", "sometimes", "often", "always"], 1))


def list_categories_per_label(fit):
    thresholds = fit.parameters.query("op == '|' and label != ''")
    return thresholds.groupby("label").rhs.unique()


@pytest.mark.parametrize(
    "model", [MODEL, RENUMBERED, ALL_FOUR], ids=["three", "renumbered", "four"]
)
@pytest.mark.parametrize("levels", [None, "1,2,3,4,5"])
def test_a_label_equates_the_same_categories_at_both_occasions(model, levels):
    fit = aqcfa.fit(model, DATA, levels=levels)
    assert (list_categories_per_label(fit).map(len) == 1).all()
    assert fit.measures["chisq"] == pytest.approx(38.7, abs=0.05)


def test_worded_and_reversed_items_are_matched_by_their_position_on_the_scale():
    expected = aqcfa.fit(RENUMBERED, DATA).loglik
    worded = DATA.replace(WORDS)
    fits = [
        aqcfa.fit(MODEL, worded, levels=list(WORDS.values())),
        aqcfa.fit(MODEL, DATA.assign(b2=6 - DATA.b2), reverse="b2"),
        aqcfa.fit(MODEL, DATA.assign(b2=6 - DATA.b2), reverse="b2", levels="1,2,3,4,5"),
        aqcfa.fit(MODEL, DATA.assign(b2=DATA.b2 - 1), levels="1,2,3,4,5,b2=0,1,2,3,4"),
        aqcfa.fit(MODEL, DATA.assign(a2=6 - DATA.a2, b2=6 - DATA.b2), reverse="a2,b2"),
    ]
    assert_allclose([fit.loglik for fit in fits], expected, atol=1e-4)


@pytest.mark.parametrize("estimator", ["aq", "dwls"])
def test_an_empty_middle_category_and_groups(estimator):
    data = DATA.assign(b3=DATA.b3.replace(3, 2), g=DATA.index % 2)
    fit = aqcfa.fit(ALL_FOUR, data, estimator=estimator)
    assert fit.parameters.query("lhs == 'b3' and op == '|'").label.tolist() == ["h31", "h33", "h34"]
    if estimator == "aq":
        grouped = aqcfa.fit(ALL_FOUR, DATA.assign(g=data.g), group="g")
        assert (list_categories_per_label(grouped).map(len) == 1).all()


def test_the_equal_thresholds_are_tested_against_free_ones():
    free = re.sub(r"(?m)^.*(\||~ NA\*1|~ 0\*1).*$", "", MODEL)
    test = aqcfa.likelihood_ratio_test(aqcfa.fit(MODEL, DATA), aqcfa.fit(free, DATA))
    assert test.df == 14 - 1  # equated thresholds, less the second occasion's mean
    assert test.pvalue > 0.05


def test_a_threshold_beyond_all_categories_is_still_refused():
    with pytest.raises(aqcfa.DataError, match=r"names 'b2 \| t5'"):
        aqcfa.fit(f"{MODEL}\nb2 | x*t5", DATA)


def test_occasions_in_two_codings_need_their_levels():
    first = ["a1", "a3", "a4"]
    second = ["b1", "b3", "b4"]
    model = re.sub(r"(?m)^[ab]2 .*$|\+l2\*[ab]2", "", MODEL)
    shifted = DATA.assign(**(DATA[second] - 1))
    with pytest.raises(aqcfa.DataError, match=r"a1 has 1, 2, 3, 4, 5; b1 has 0, 1, 2, 3, 4\. To"):
        aqcfa.fit(model, shifted)
    levels = dict.fromkeys(first, range(1, 6)) | dict.fromkeys(second, range(5))
    expected = aqcfa.fit(model, DATA).loglik
    assert aqcfa.fit(model, shifted, levels=levels).loglik == pytest.approx(expected, abs=1e-6)


def test_categoricals_that_lack_different_categories_are_matched_by_name():
    categoricals = {
        item: pd.Categorical(DATA[item].map(WORDS), list(WORDS.values()), ordered=True)
        for item in DATA
    }
    frame = pd.DataFrame({k: v.remove_unused_categories() for k, v in categoricals.items()})
    assert aqcfa.fit(MODEL, frame).measures["chisq"] == pytest.approx(38.7, abs=0.05)
    mixed = aqcfa.fit(MODEL, DATA.assign(b2=DATA.b2.map(WORDS)), levels={"b2": WORDS.values()})
    assert mixed.measures["chisq"] == pytest.approx(38.7, abs=0.05)
