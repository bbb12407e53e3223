"""The keying of the items and the directions of the factors, in `compare` and `invariance`."""

import json
import shlex
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import draw

import aqcfa
from aqcfa.inference import directions, keying
from aqcfa.model.specification import specify

A_ITEMS = ("y1", "y2", "y3")
B_ITEMS = ("y4", "y5", "y6", "y7")
THRESHOLDS = np.array([-0.2, 1.6])


def write_model(a_items=A_ITEMS, b_items=B_ITEMS):
    return f"A =~ {' + '.join(a_items)}; B =~ {' + '.join(b_items)}"


def draw_scales(link, n=1200, seed=1, shift=0.0):
    loadings = np.repeat(1.5 * np.eye(2), [3, 4], axis=0)
    return draw(seed, n, loadings, [[1, 0.4], [0.4, 1]], [THRESHOLDS - 1.5 * shift] * 7, link)


def reverse_items(data, items):
    return data.assign(**{item: 4 - data[item] for item in items})


@cache
def compute_reference_aics(link):
    """Fit each link to the items as they were drawn."""
    data = draw_scales(link)
    links = ("probit", "logit", "loglog", "cloglog")
    return {name: aqcfa.fit(write_model(), data, link=name, quadrature=5).aic for name in links}


def draw_arrangement(seed):
    """Return a random set of items to reverse, and a random order of each factor's items."""
    generator = np.random.default_rng(seed)
    reversed_items = {item for item in A_ITEMS + B_ITEMS if generator.random() < 0.5}
    return reversed_items, *(generator.permutation(items).tolist() for items in (A_ITEMS, B_ITEMS))


@pytest.mark.parametrize(
    ("reversed_items", "a_items", "b_items"),
    [
        ({"y4", "y5"}, A_ITEMS, B_ITEMS),
        ({"y4", "y5"}, A_ITEMS, ("y6", "y7", "y4", "y5")),
        ({*A_ITEMS}, A_ITEMS, B_ITEMS),
        ({*B_ITEMS}, A_ITEMS, B_ITEMS),
        ({*A_ITEMS, *B_ITEMS}, A_ITEMS, B_ITEMS),
        *map(draw_arrangement, range(6)),
    ],
)
def test_no_keying_or_order_changes_the_winning_model(reversed_items, a_items, b_items):
    data = reverse_items(draw_scales("loglog"), reversed_items)
    ranking = aqcfa.compare(write_model(a_items, b_items), data, quadrature=5)
    assert_allclose(
        ranking.table["aic"], sorted(compute_reference_aics("loglog").values()), 0, 0.01
    )
    # Loglog with every item reversed is cloglog: the name that needs no factor reflected.
    a_count, b_count = (len(reversed_items & {*items}) for items in (A_ITEMS, B_ITEMS))
    if a_count >= 2 and b_count >= 2:
        expected = "cloglog", {*A_ITEMS, *B_ITEMS} - reversed_items
    else:
        expected = "loglog", reversed_items
    assert (ranking.best, set(ranking.reversed_items)) == expected


def test_a_reflected_factor_is_reported_with_the_options_that_fit_it():
    data = reverse_items(draw_scales("loglog"), B_ITEMS)
    ranking = aqcfa.compare(write_model(), data, quadrature=5)
    assert json.loads(ranking.to_json())["reflected_factors"] == ["B"]
    assert "by reversing all their items: B." in " ".join(ranking.summary().split())
    options = ranking.summary().split("To fit the best link:\n")[1].splitlines()[0]
    assert shlex.split(options) == ["--link", "loglog", "--reverse", ",".join(B_ITEMS)]


def test_a_symmetric_winner_keeps_each_factors_direction():
    data = draw_scales("probit", n=4000)
    rankings = [
        aqcfa.compare(write_model(), reverse_items(data, items), quadrature=5)
        for items in ((), B_ITEMS)
    ]
    assert_allclose(*(ranking.table["aic"] for ranking in rankings), rtol=0, atol=0.01)
    assert [(ranking.best, ranking.reversed_items) for ranking in rankings] == [("probit", ())] * 2


def test_factors_of_two_items_get_the_best_of_all_directions():
    text = write_model(("y1", "y2"), ("y4", "y5"))
    data = reverse_items(draw_scales("loglog", n=3000), ("y4", "y5"))
    exhaustive = [
        aqcfa.fit(text, data, link="loglog", reverse=[*a, *b], quadrature=5).aic
        for a, b in product([(), ("y1", "y2")], [(), ("y4", "y5")])
    ]
    fits = aqcfa.compare(text, data, quadrature=5).fits
    assert min(fits["loglog"].aic, fits["cloglog"].aic) == pytest.approx(min(exhaustive), abs=0.01)


def test_the_number_of_fits_is_linear_in_the_number_of_factors(monkeypatch):
    factor_counts = []

    def count_fit(model, *arguments):
        factor_counts.append(len(model.factors))
        return aqcfa.api.estimate(model, *arguments)

    for module in (directions, keying):
        monkeypatch.setattr(module, "estimate", count_fit)
    monkeypatch.setattr(directions, "_DECISIVE_GAIN", np.inf)  # the worst case
    data = draw(1, 150, np.repeat(np.eye(4), 3, axis=0), 0.3 + 0.7 * np.eye(4), [THRESHOLDS] * 12)
    text = ";".join(f"F{f} =~ y{3 * f + 1} + y{3 * f + 2} + y{3 * f + 3}" for f in range(4))
    aqcfa.compare(text, data, quadrature=1)
    # Besides the search's d + 1, one fit finds the keying and four are ranked.
    assert (factor_counts.count(1), factor_counts.count(4)) == (2 * 4, 4 + 1 + 5)


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("A ~~ 0*B", False),
        ("C =~ y8 + y9 + y10; G =~ 1*A + B + C", False),
        ("G =~ 1*A + 1*B", True),
        ("A ~~ 0.5*B", True),
        ("y1 | t*t1; y4 | t*t1", True),
    ],
)
def test_constraints_that_set_the_directions_are_recognized(statements, expected):
    model = specify(f"{write_model()}; {statements}", "marker")
    assert directions.constrains_directions(model) == expected


def draw_groups(link):
    """The second group's factor means are .5 higher, and every item is invariant."""
    groups = (draw_scales(link, 2000, seed=g, shift=g / 2).assign(g=g) for g in (0, 1))
    return pd.concat(groups, ignore_index=True)


@pytest.fixture(scope="module")
def true_link_ladder():
    options = {"group": "g", "quadrature": 5}
    return aqcfa.invariance(write_model(), draw_groups("loglog"), link="loglog", **options)


@pytest.mark.parametrize(
    ("reversed_items", "signs"), [((), [1, 1]), (("y1", *B_ITEMS), [1, -1])], ids=str
)
def test_default_invariance_is_the_true_links_under_any_keying(
    true_link_ladder, reversed_items, signs
):
    data = reverse_items(draw_groups("loglog"), reversed_items)
    ladder = aqcfa.invariance(write_model(), data, group="g", quadrature=5)
    assert {fit.link for fit in ladder.fits.values()} == {"loglog"}
    assert ladder.reversed_items == reversed_items
    for level in ("metric", "scalar"):
        test = ladder.tests[level][1]
        assert test.chisq == pytest.approx(true_link_ladder.tests[level][1].chisq, abs=0.01)
        assert test.pvalue > 0.05
    # A reversed scale measures the opposite trait, whose mean difference is -.5.
    assert_allclose(ladder.means["est"], true_link_ladder.means["est"] * signs, atol=1e-3)
    assert_allclose(ladder.means["est"], 0.5 * np.array(signs), atol=0.1)
    assert (ladder.means["ci_lower"] < ladder.means["est"]).all()
    assert "chosen on the configural model" in " ".join(ladder.summary().split())


def test_probit_rejects_the_true_invariance_that_the_default_keeps():
    data = draw_groups("loglog")
    ladder = aqcfa.invariance(write_model(), data, group="g", link="probit", quadrature=5)
    assert ladder.tests["scalar"][1].pvalue < 0.05


@pytest.mark.parametrize("link", ["logit", "loglog"])
def test_invariance_reverses_nothing_where_the_coding_fits_as_well(link):
    """The residuals are skewed in the direction of the codes here, whatever an item's loading."""
    loadings = np.array([[1.8], [1.8], [1.8], [-1.8], [-1.8]])
    data = pd.concat(
        draw(g, 2000, loadings, [[1]], [-1.5, 0.5, 2.5] - loadings * g / 2, link).assign(g=g)
        for g in (0, 1)
    )
    ladder = aqcfa.invariance("F =~ y1 + y2 + y3 + y4 + y5", data, group="g")
    assert (ladder.fits["scalar"].link, ladder.reversed_items) == (link, ())
    assert ladder.tests["scalar"][1].pvalue > 0.05


def test_a_threshold_in_group_partial_keeps_its_categories_when_its_item_is_reversed():
    data = draw_groups("loglog")
    options = {"group": "g", "link": "auto", "quadrature": 5}
    text = f"B =~ {' + '.join(B_ITEMS)}"
    expected = aqcfa.invariance(text, data, group_partial="y5|t2", **options).fits["scalar"]
    ladder = aqcfa.invariance(text, reverse_items(data, ["y5"]), group_partial="y5|t1", **options)
    assert ladder.fits["scalar"].options.group_partial == ("y5|t2",)
    assert ladder.fits["scalar"].loglik == pytest.approx(expected.loglik, abs=1e-3)


def test_items_that_share_parameters_are_keyed_alike_in_any_order():
    loadings = np.repeat(1.5 * np.eye(2), 4, axis=0)
    data = draw(1, 600, loadings, [[1, 0.5], [0.5, 1]], [THRESHOLDS] * 8, "loglog")
    data = reverse_items(data, ["y1", "y2", "y5", "y6"])
    thresholds = ";".join(f"y{j + k} | s{j}*t1 + t{j}x*t2" for j in range(1, 5) for k in (0, 4))
    aics = []
    for second in ("y5 + y6 + y7 + y8", "y7 + y8 + y5 + y6"):
        model = f"F =~ y1 + y2 + y3 + y4; G =~ {second}; {thresholds}"
        aics.append(aqcfa.compare(model, data, quadrature=5).table["aic"])
    assert_allclose(*aics, atol=0.01)
