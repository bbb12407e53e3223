"""What spares a fit repeated work gives the results of the plain way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import aqcfa
from aqcfa.data.responses import code_answers
from aqcfa.kernels.layout import MISSING

TEXT = "F =~ y0 + y1 + y2 + y3"


def answers(seed, first_code=1):
    generator = np.random.default_rng(seed)
    latent = generator.normal(size=(400, 1)) + generator.normal(size=(400, 4))
    return pd.DataFrame(np.searchsorted([-1, 0, 1], latent) + first_code).add_prefix("y")


@pytest.mark.parametrize("absent", [0.0, 0.6, 1.0])
def test_patterns_are_the_different_rows_that_are_not_empty(absent):
    values = answers(0, 0).to_numpy(float, copy=True)
    values[np.random.default_rng(1).random(values.shape) < absent] = np.nan
    coded = code_answers("abcd", values.T, [None] * 4)
    ranks = np.nan_to_num(values, nan=MISSING)
    kept = (ranks != MISSING).any(axis=1)
    assert_array_equal(coded.row_patterns != MISSING, kept)
    assert_array_equal(coded.patterns[coded.person_lines], ranks[kept])
    assert_array_equal(coded.counts, np.bincount(coded.person_lines))
    assert len(coded.patterns) == len(np.unique(ranks[kept], axis=0))


def test_fits_of_one_model_share_nothing_in_their_tables():
    changed = aqcfa.fit(TEXT, answers(0), estimator="dwls").parameters
    expected = changed.copy()
    changed.loc[0, ["lhs", "free", "est"]] = "other", False, 9.0
    changed.columns = changed.columns.str.upper()
    pd.testing.assert_frame_equal(
        aqcfa.fit(TEXT, answers(0), estimator="dwls").parameters, expected
    )
    shifted = aqcfa.fit(TEXT, answers(1, 0), estimator="dwls")
    assert (shifted.parameters["rhs"].iloc[-1], expected["rhs"].iloc[-1]) == ("2|3", "3|4")
    assert_allclose(shifted.parameters.query("free")["est"], shifted.estimates)


@pytest.mark.parametrize("others", [{"x": 0.5}, {"x": "text"}, dict.fromkeys("abcdef", 1)], ids=str)
def test_other_columns_and_their_order_change_nothing(others):
    frame = answers(0)
    frame.iloc[0, 1] = 9
    fits = [
        aqcfa.fit(TEXT, data, estimator="ml", missing={"y1": 9})
        for data in (frame, frame.assign(**others).iloc[:, ::-1])
    ]
    assert_array_equal(*(fit.estimates for fit in fits))
    assert fits[0].n == 399


@pytest.mark.parametrize("parameterization", ["delta", "theta"])
def test_the_information_of_groups_is_the_weighted_square_of_the_jacobian(parameterization):
    frame = answers(0).assign(g=np.arange(400) % 2)
    options = {"group_equal": "thresholds,loadings", "parameterization": parameterization}
    minimum = aqcfa.fit(TEXT, frame, estimator="dwls", group="g", **options).minima[1]
    discrepancy, at = minimum.discrepancy, (minimum.misfit, minimum.directions)
    expected = discrepancy.jacobian(minimum.directions).T @ discrepancy.weigh(*at)
    assert_allclose(discrepancy.information(*at), expected, atol=1e-12)
