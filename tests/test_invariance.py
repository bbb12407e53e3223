"""The ladder of invariance, on data in which y2 is biased in group c."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import draw
from scipy.special import ndtr
from test_cli import blocks, call
from test_groups_against_r import DATA, FROM_R

import aqcfa
from aqcfa.inference.item_bias import constraint_table

ONE, TWO = "F =~ y1 + y2 + y3 + y4", "F =~ y1 + y2 + y3 + y4; G =~ y5 + y6 + y7"
CUTS = ("y2|t1", "y2|t2", "y2|t3")


@pytest.mark.parametrize(
    ("options", "levels", "partial"),
    [
        ({"link": "logit"}, "metric scalar", CUTS),
        ({"weights": "w", "cluster": "school"}, "metric scalar", CUTS),
        ({"estimator": "dwls"}, "thresholds metric scalar", CUTS),
        (
            {"estimator": "uls", "parameterization": "theta"},
            "thresholds metric scalar strict",
            CUTS,
        ),
        ({"estimator": "MLM", "scaling": "marker"}, "metric scalar strict", ("y2~1",)),
    ],
    ids=str,
)
def test_the_biased_item_is_found_and_the_printed_model_is_the_partial_one(
    options, levels, partial
):
    ladder = aqcfa.invariance(TWO, DATA, group="g", **options)
    table = ladder.table.set_index("level")
    assert list(table.index) == list(ladder.fits) == ["configural", *levels.split(), "partial"]
    assert table.pvalue_diff["scalar"] < 0.01 < table.pvalue_diff["partial"]
    worst = ladder.constraints.iloc[0]
    assert (worst["item"], worst.group, worst.freed, ladder.partial) == ("y2", "c", True, partial)
    *_, equal, _, exempt = shlex.split(ladder.summary().split("To fit it:")[1].split("\n\n")[0])
    again = aqcfa.fit(TWO, DATA, group="g", group_equal=equal, group_partial=exempt, **options)
    assert_allclose(again.estimates, ladder.fits["partial"].estimates)
    means = ladder.means.query("level == 'partial'")
    assert_allclose(
        means.est, again.parameters.query("op == '~1' and free and lhs in ['F', 'G']").est
    )
    assert json.loads(ladder.to_json())["partial"] == list(partial)


def test_the_table_is_lavaans():
    table = aqcfa.invariance(TWO, DATA, group="g", estimator="WLSMV").table.set_index("level")
    for level, theirs in zip(table.index[1:4], FROM_R["differences"], strict=False):
        measures = FROM_R["lavaan"][level]["measures"]
        expected = [measures[f"{name}.scaled"] for name in ("chisq", "cfi")] + [theirs["chisq"]]
        assert_allclose(
            table.loc[level, ["chisq", "cfi", "chisq_diff"]].astype(float), expected, 5e-3
        )


def two_groups(loadings, thresholds, n):
    usual = draw(1, n, [[0.7]] * 5, [[1]], [[-0.5, 0.5]] * 5)
    other = draw(2, n, loadings, [[1]], thresholds)
    return pd.concat([usual.assign(g=0), other.assign(g=1)]), f"{ONE} + y5"


@pytest.mark.parametrize("estimator", ["aq", "dwls"])
@pytest.mark.parametrize(
    ("loading", "shift", "kind"), [(0.7, 0.3, "thresholds"), (0.8, 0, "loadings")]
)
def test_the_effect_is_in_expected_answers(estimator, loading, shift, kind):
    cuts = np.array([-0.5, 0.5])
    data, text = two_groups([[loading]] + [[0.7]] * 4, [cuts - shift] + [cuts] * 4, 100_000)
    ladder = aqcfa.invariance(text, data, group="g", estimator=estimator, scaling="marker")
    factor = np.random.default_rng(0).normal(size=(10**5, 1))
    gaps = (ndtr(loading * factor + shift - cuts) - ndtr(0.7 * factor - cuts)).sum(axis=1)
    worst = ladder.constraints.iloc[0]
    assert (worst["item"], worst.kind) == ("y1", kind)
    expected = [np.sqrt(np.mean(gaps**2)), gaps.mean()]
    assert_allclose([worst.effect, worst["shift"]], expected, atol=0.01)
    assert all("y1" in name for name in ladder.partial)


def test_groups_that_are_alike_need_no_partial_model():
    usual = draw(1, 500, [[0.7]] * 4, [[1]], [[-0.5, 0.5]] * 4)
    data = pd.concat([usual.assign(g=0), usual.assign(g=1)])
    ladder = aqcfa.invariance(ONE, data, group="g", estimator="dwls")
    assert (list(ladder.fits), ladder.partial) == (["configural", "metric", "scalar"], ())


def test_score_tests_keep_their_level_in_small_groups_with_a_rare_answer():
    pvalues = []
    for seed in range(12):
        data = draw(seed, 640, [[0.9]] * 4, [[1]], [[-0.5, 0.5, 2.1]] * 4).assign(
            g=[*range(8)] * 80
        )
        fit = aqcfa.fit(ONE, data, group="g", group_equal="loadings,thresholds")
        pvalues += constraint_table(fit).query("kind == 'thresholds'").pvalue.tolist()
    assert np.mean(np.less(pvalues, 0.05)) < 0.12


def test_robust_score_tests_keep_their_level_with_few_clusters_in_each_group():
    data = draw(0, 6000, [[0.9]] * 4, [[1]], [[-1, -0.3, 0.3, 1]] * 4)
    data = data.assign(g=data.index // 200, school=data.index // 20)
    equal = "thresholds,loadings,intercepts"
    fit = aqcfa.fit(ONE, data, estimator="dwls", group="g", group_equal=equal, cluster="school")
    table = constraint_table(fit)
    assert table.chisq.sum() / table.df.sum() == pytest.approx(1, abs=0.15)


def test_groups_far_apart():
    cuts = np.array([-2, -0.7, 0.7, 2, 3])
    data = pd.concat(
        draw(g, 500, [[spread]] * 4, [[1]], [cuts - mean] * 4).assign(g=g)
        for g, (mean, spread) in enumerate([(0, 1), (2.5, 0.6), (-2.5, 0.7)])
    )
    ladder = aqcfa.invariance(ONE, data, group="g")
    assert set(ladder.table.status) == {"converged"}
    assert (ladder.constraints.df < 10).all()  # the outer groups leave the far thresholds untested
    assert_allclose(ladder.means.query("level == 'scalar'").est, [2.5, -2.5], atol=0.3)


def test_the_search_leaves_two_anchors():
    data, text = two_groups([[0.7]] * 5, [np.add([-0.5, 0.5], k / 2) for k in range(-2, 3)], 2000)
    ladder = aqcfa.invariance(text, data, group="g")
    assert len({name for names in ladder.partial for name in data if name in names}) == 3
    assert "Still rejected" in ladder.summary()
    assert ladder.anchors == {"F": ()}


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "Name their column"), ({"group": "g", "group_equal": "means"}, "Leave it out")],
)
def test_refusals(options, message):
    with pytest.raises(aqcfa.ModelError, match=message):
        aqcfa.invariance(ONE, DATA, **options)


def test_the_manual_runs_and_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = "".join(blocks("docs/groups.md", "sh")).replace("\\\n", "").splitlines()
    printed = " ".join("".join(call(*shlex.split(line)[1:]).stdout for line in commands).split())
    for part in "…".join(blocks("docs/groups.md", "text")).split("…"):
        assert " ".join(part.split()) in printed
