"""Oversized model syntax gives a result or a short error, without a traceback or a long wait."""

import pickle

import numpy as np
import pytest
from examples import ONE

import aqcfa
from aqcfa.model.expressions import define
from aqcfa.model.syntax import MAX_DEFINITIONS, parse

MODEL = "F =~ NA*y1 + a*y2 + b*y3 + y4; F ~~ 1*F\n"


def test_long_definitions_have_estimates_and_standard_errors():
    long_sum = f"total := {' + '.join(['a'] * 985)}\n"
    nested = f"nested := {'abs(' * 150}a{')' * 150}\n"
    chain = "d0 := a\n" + "".join(f"d{k + 1} := d{k} + a\n" for k in range(1100))
    fit = aqcfa.fit(MODEL + long_sum + nested + chain, ONE.draw(200))
    table = pickle.loads(pickle.dumps(fit)).parameters.set_index("label")[["est", "se"]]
    for name, multiple in {"total": 985, "nested": 1, "d1100": 1101}.items():
        np.testing.assert_allclose(table.loc[name], multiple * table.loc["a"], rtol=1e-6)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a - b - 1", -2.0),
        ("a / b / 2", 1 / 3),
        ("-a^b^a", -512.0),
        ("a^-1 * (b - exp(a - 2))", 1.0),
    ],
)
def test_operands_keep_their_order_and_precedence(expression, expected):
    assert define("d", expression).at({"a": 2.0, "b": 3.0}) == pytest.approx(expected)


NAMES = " + ".join(f"v{k}" for k in range(3000))
OVERSIZED = {
    "sum": ("d := " + "+".join(["a"] * 20_000), "too long or too deeply nested"),
    "parentheses": (f"d := {'(' * 1000}a{')' * 1000}", "too long or too deeply nested"),
    "signs": (f"d := {'-' * 20_000}a", "too long or too deeply nested"),
    "definitions": ("d := a\n" * (MAX_DEFINITIONS + 1), "limit of 3,000 definitions"),
    "vector": (f"F =~ c({','.join(['1'] * 100_000)})*y4", "has 100,000 values"),
    "unclosed vector": (f"F =~ c({','.join(['1'] * 100_000)}*y4", "Cannot read"),
    "quotes": ("F =~ c((" + '"a"' * 100 + "*y4", "Cannot read"),
    "digits": (f"F =~ {'1' * 100_000} y4", "Cannot read"),
    "spaces": (f"F =~ y1 + {' ' * 100_000}?", "Cannot read"),
    "cross product": (f"{NAMES} ~~ {NAMES}", "limit of 100,000 terms"),
}


@pytest.mark.parametrize("case", OVERSIZED)
def test_oversized_syntax_is_refused_in_one_short_line(case):
    statement, expected_message = OVERSIZED[case]
    with pytest.raises(aqcfa.ModelError, match=expected_message) as raised:
        parse(MODEL + statement)
    assert len(str(raised.value)) < 600
    assert "\n" not in str(raised.value)
