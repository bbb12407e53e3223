"""Codes that are no answers are refused, and true scales pass."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from aqcfa import DataError
from aqcfa.data.frames import responses_from_frame
from aqcfa.data.ordering import end_order

OUTSIDE = Path(__file__).parents[2] / "shared" / "data"
EVEN, SKEWED = [-1.5, -0.5, 0.5, 1.5], [-2.2, -1.8, -1.4, -1.0]


def draw(cuts=EVEN, n=600, loadings=(0.7, -0.7, 0.6, 0.8, -0.6, 0.7), seed=1):
    generator, loadings = np.random.default_rng(seed), np.array(loadings)
    errors = generator.normal(size=(n, len(loadings))) * np.sqrt(1 - loadings**2)
    answers = 1 + np.searchsorted(cuts, generator.normal(size=(n, 1)) * loadings + errors)
    return pd.DataFrame(answers, columns=[f"y{j + 1}" for j in range(len(loadings))])


def planted(frame, *codes, rate=0.04):
    generator = np.random.default_rng(2)
    for code in codes:
        frame = frame.mask(generator.random(frame.shape) < rate, code)
    return frame


def advice(frame):
    """Return the option that the message gives, having checked that it is enough."""
    with pytest.raises(DataError) as refusal:
        responses_from_frame(frame, list(frame))
    (missing,) = shlex.split(re.search(r"\(--missing=(.*)\)", str(refusal.value))[1])
    responses_from_frame(frame, list(frame), missing)
    return missing


@pytest.mark.parametrize(
    ("frame", "missing"),
    [
        (planted(draw(), 0), "0"),
        (planted(draw(), 6), "6"),
        (planted(draw(), 6, 7), "6,7"),
        (planted(draw(), -1, 0, 6, 99), "-1,0,6,99"),
        (planted(draw() - 1, -1), "-1"),
        (planted(draw() - 3, -9), "-9"),
        (planted(draw([0]), 0, rate=0.005), "0"),
        (planted(draw([0]), -1), "-1"),
        (planted(draw(n=50_000), 6, rate=0.0005), "6"),
        (pd.concat([draw(), 0 * draw(n=30)]), "0"),
        (draw(n=2000).assign(y3=planted(draw(n=2000), 6, rate=0.1).y3), "6"),
        ((draw([0]) - 1).assign(y3=planted(draw([0]) - 1, -1, rate=0.5).y3), "-1"),
        (draw().assign(y1=planted(draw(), 0, rate=0.1).y1, y2=draw([0]).y2 - 1), "y1=0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_all_codes_are_named_at_once(frame, missing):
    assert advice(frame) == missing


def test_levels_make_a_code_an_answer():
    frame = planted(draw(), 0)
    assert responses_from_frame(frame, list(frame), levels=range(6)).categories[0][0] == "0"


@pytest.mark.parametrize("cuts", [EVEN, SKEWED, [-1.8, 0], [-2.5]])
@pytest.mark.parametrize("loadings", [(0.7,) * 6, (0.8, -0.8, 0.5, -0.5), (0.2,) * 4])
def test_true_scales_with_rare_ends_pass(cuts, loadings):
    for seed in range(5):
        frame = draw(cuts, 200, loadings, seed)
        for shift in (0, 1) if len(cuts) < 4 else (0, 1, 3):
            assert responses_from_frame(frame - shift, list(frame)).n == 200


@pytest.mark.parametrize("items", [2, 3, 4])
def test_short_scales_pass_in_large_samples(items):
    for seed in range(5):
        frame = planted(draw([-0.6, 0.1, 1.2], 5000, (0.5,) * items, seed), np.nan, rate=0.1)
        assert responses_from_frame(frame, list(frame)).n > 4900


@pytest.mark.parametrize(("n", "items"), [(30, 300), (300, 100), (2000, 4)])
def test_unrelated_items_pass(n, items):
    for seed in range(5):
        frame = draw(EVEN, n, (0.0,) * items, seed)
        assert responses_from_frame(frame, list(frame)).n == n


def test_z_is_standard_normal_where_an_end_code_is_like_its_neighbour():
    def z(seed):
        ranks = draw([-1, 0, 1], 300, seed=seed).to_numpy(np.int8) - 1
        ranks += (ranks == 3) & (np.random.default_rng(seed + 1000).random(ranks.shape) < 0.3)
        return end_order(ranks, dict.fromkeys(range(6), 3), 1).pooled

    values = [z(seed) for seed in range(300)]
    assert (np.mean(values), np.std(values)) == pytest.approx((0, 1), abs=0.15)


@pytest.mark.skipif(not OUTSIDE.is_dir(), reason="needs ../shared/data")
def test_real_scales_pass_though_some_people_favour_the_ends():
    pisa = pd.read_csv(OUTSIDE / "pisa2018_tur.csv").filter(like="ST21")
    spi = pd.read_csv(OUTSIDE / "spi.csv")
    lines = (OUTSIDE / "spi_model.txt").read_text().splitlines()
    scales = [spi[re.findall(r"q_\d+", line)] for line in lines if "=~" in line]
    for frame in pisa, *(pisa.filter(like=scale) for scale in ("214", "216", "217")), *scales:
        for shift in (0, 1):
            assert responses_from_frame(frame - shift, list(frame)).n > 3900
