"""Each quick way to a result, against the general one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from aqcfa.data import responses
from aqcfa.estimation.statistics import influence
from aqcfa.estimation.statistics.polychorics import estimate_polychorics
from aqcfa.model.completion import complete
from aqcfa.model.identification import _meets_the_three_indicator_rule, undetermined
from aqcfa.model.specification import specify


def test_a_model_that_meets_the_three_indicator_rule_has_full_rank():
    generator, met = np.random.default_rng(0), 0
    extras = ["F1 =~ y00", "y00 ~~ y01", "F0 ~~ NA*F0", "F0 ~~ 0*F1", "G =~ F0 + F1", "F0 =~ 0*y00"]
    extras += ["F0 =~ a*y00 + a*y01", "y00 ~~ y10", *[""] * 4]
    for _ in range(150):
        sizes = enumerate(generator.choice([2, 3, 3, 4], 2))
        lines = [f"F{f} =~ " + " + ".join(f"y{f}{j}" for j in range(size)) for f, size in sizes]
        model = specify("\n".join([*lines, *generator.choice(extras, 1)]), "variance")
        if _meets_the_three_indicator_rule(model):
            met += 1
            for metric in ("link", "correlations", "covariances"):
                assert not undetermined(complete(model, metric))
    assert 15 < met < 50


@pytest.mark.parametrize("cells", [1, 700, 50_000])
def test_a_tally_is_each_columns_unique_values(cells, monkeypatch):
    monkeypatch.setattr(responses, "_CELLS_AT_ONCE", cells)
    generator = np.random.default_rng(1)
    columns = 3.0 * generator.integers(-2, [[0], [1], [28], [5], [2]], (5, 300))
    columns[generator.random(columns.shape) < [[0], [0.5], [0.1], [1], [0.9]]] = np.nan
    ranks, counts = responses.tally("abcde", columns)
    for j, column in enumerate(columns):
        given = ~np.isnan(column)
        codes, inverse, times = np.unique(column[given], return_inverse=True, return_counts=True)
        assert list(counts[j].items()) == list(zip(codes, times, strict=True))
        assert_array_equal(ranks[given, j], inverse)
        assert (ranks[~given, j] == responses.MISSING).all()


def test_kept_influences_are_those_looked_up_in_blocks(monkeypatch):
    generator = np.random.default_rng(2)
    latent = generator.normal(size=900) + generator.normal(size=(6, 900))
    answers = responses.code_answers("abcdef", np.digitize(latent, [-1, 0, 1]), [None] * 6)
    found = []
    for at_once in (influence._VALUES_AT_ONCE, 100):
        monkeypatch.setattr(influence, "_VALUES_AT_ONCE", at_once)
        of = estimate_polychorics(answers, weighted=True).influence
        found.append([of.squared_norm(np.arange(15.0), 18), *of.among(slice(None)).ravel()])
    assert_allclose(*found, rtol=1e-10, atol=1e-13)
