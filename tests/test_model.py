"""Model syntax, the parameter table, and identification."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from aqcfa import ModelError
from aqcfa.model.identification import check_identified
from aqcfa.model.scaling import scales_of
from aqcfa.model.specification import specify

PLAIN = "F1 =~ a + b + c\nF2 =~ d + e + f"


def table(text):
    rows = specify(text, "variance").parameters
    return {f"{p.lhs}{p.op}{p.rhs}": (p.index, p.value) for p in rows}


@pytest.mark.parametrize(
    "text",
    [
        "F1=~a+b+c;F2=~d+e+f;",
        "\ufeff# two factors\r\nF1 =~ a + b + c  ! first; really\r\n\r\n\tF2 = ~ d + e + f\r\n",
        "F1 =~ a +\n  b  # comment\n  + c\nF2 =~\n d + e + f",
        "F1 =~ NA*a + b\nF1 =~ c + b\nF2 =~ d + e + f\nF2 ~~ F1\nF1 ~~ 1*F1",
        "F1 =~ a\u00a0+ b + c\nF2 =~ d + e + f\nF1 ~~ F1 + F2",
    ],
)
def test_spellings_of_one_model(text):
    assert specify(text).parameters == specify(PLAIN).parameters


def test_defaults_are_unit_variances_and_free_covariances():
    rows = table(PLAIN)
    assert rows["F1~~F1"] == rows["F2~~F2"] == (None, 1.0)
    assert rows["F1~~F2"] == (6, 0.0)
    assert specify(PLAIN).free_count == 7


@pytest.mark.parametrize(
    ("written", "value"), [("2", 2), ("-0.5", -0.5), (".5", 0.5), ("1e+1", 10), ("(-1)", -1)]
)
def test_fixed_values(written, value):
    assert table(f"F =~ a + {written} * b + c")["F=~b"] == (None, value)


def test_labels_make_parameters_equal_and_pass_on_a_fixed_value():
    rows = table("F =~ k*a + k*b + m*c + 2*c + m*d")
    assert rows["F=~a"] == rows["F=~b"] == (0, 0.0)
    assert rows["F=~c"] == rows["F=~d"] == (None, 2.0)


@pytest.mark.parametrize(
    ("text", "free"),
    [
        ("F =~ 1*a + b + c", True),
        ("F =~ 1*a + b + c; F ~~ 1*F", False),
        ("F =~ 1*a + b + c; F ~~ NA*F", True),
        ("F =~ 1*a + b + c; F ~~ F", True),
        ("F =~ a + b + c; F ~~ F", False),
    ],
)
def test_when_a_variance_is_free(text, free):
    assert specify(text).disturbances.free[0, 0] == free


def test_matrices():
    model = specify("F1 =~ ö.1 + 2*b\nF2 =~ b + c\nF2 ~~ 0.3*F1", "variance")
    estimates = np.array([0.5, 0.6, 0.7])
    assert model.items == ("ö.1", "b", "c")
    assert_array_equal(model.loadings.at(estimates), [[0.5, 0], [2, 0.6], [0, 0.7]])
    assert_array_equal(model.disturbances.at(estimates), [[1, 0.3], [0.3, 1]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing", "no factor"),
        ("F = a + b", "no operator"),
        ("F =~ a + b +", "Cannot read 'b \\+'"),
        ("F =~ a b", "Cannot read 'a b'"),
        ("F =~ a + b\nG = c + d", "Cannot read 'b G = c"),
        ("F =~", "Cannot read"),
        ("=~ a + b", "Expected a name"),
        ("F =~ lower(1)*a + b", "Cannot read 'lower"),
        ("F =~ 1e999*a + b", "too large"),
        (PLAIN + "\nF1 ~ F2", "Regressions"),
        (PLAIN + "\na | cut1", "t1, t2 and so on"),
        (PLAIN + "\nx := 2 * k", "k is not a label"),
        (PLAIN + "\nx := open(1)", "Cannot read 'x := open"),
        ("F =~ a + k*b + c; k := 2", "already a label"),
        ("F =~ a + k*b + m*c; k == 2*m", "between two labels"),
        ("F =~ a + k*b + c; k > 0", "Inequality"),
        ("F =~ a + b + equal('F=~d')*c", "F=~d is not a parameter"),
        (PLAIN + "\nF1 ~~ 0.3*F2", "two different models"),
        (PLAIN + "\na ~~ F2", "correlates a factor with an item"),
        (PLAIN + "\nG =~ F1 + F2; F1 =~ G", "measures itself"),
        (PLAIN + "\nF1 ~~ f2", "f2 .* not a factor. Did you mean 'F2'"),
        ("F =~ 1*a + 2*a", "fixed to both 1 and 2"),
        ("F =~ k*a + m*a", "several labels"),
        ("F =~ 1*a + NA*a", "both fixed and freed"),
        ("F =~ " + "+".join(f"y{j}" for j in range(301)), "301 items"),
    ],
)
def test_errors_name_their_cause(text, cause):
    with pytest.raises(ModelError, match=cause):
        specify(text)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "F =~ k*a + k*b",
        "F =~ 1*a",
        "F1 =~ a + b\nF2 =~ c + d",
        "F =~ 1*a + b + c\nF ~~ NA*F",
        PLAIN + "\nF1 ~~ 0.999*F2",
        PLAIN + "\nF3 =~ g + h + i\nF1 ~~ 0.9*F2 + 0.9*F3",
        "F1 =~ a + b + c + d + e\nF2 =~ b + c + d + e + f",
    ],
)
def test_identified_models_pass(text):
    assert check_identified(specify(text, "variance")) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("F =~ a + b", "determine F =~ a, F =~ b\\."),
        ("F =~ a + b + c\nF ~~ NA*F", "F ~~ F"),
        ("F1 =~ a + b + c\nF2 =~ d + e\nF1 ~~ 0*F2", "determine F2 =~ d, F2 =~ e\\."),
        ("F1 =~ a + b + c\nF2 =~ d", "determine F2 =~ d, F1 ~~ F2\\."),
        ("F1 =~ a + b + c + d + e + f\nF2 =~ a + b + c + d + e + f", "not identified"),
        (PLAIN + "\nG =~ F1 + F2", "determine .*G =~ F1, G =~ F2"),
        (PLAIN + "\nG =~ a + b + c + d + e + f", "orthogonal=True"),
        (PLAIN + "\na ~~ b", "correlated errors"),
        (PLAIN + "\nF1 ~~ 1*F2", "No factors can have"),
        (PLAIN + "\nF1 ~~ 0*F1", "No factors can have"),
    ],
)
def test_other_models_are_refused(text, cause):
    with pytest.raises(ModelError, match=cause):
        check_identified(specify(text, "variance"))


@pytest.mark.parametrize(
    ("text", "turned"),
    [
        (PLAIN, [[0], [1]]),
        ("F1 =~ 1*a + b + c\nF2 =~ d + e + f", [[1]]),
        ("F1 =~ k*a + b + c\nF2 =~ k*d + e + f", [[0, 1]]),
        (PLAIN + "\nF1 ~~ 0.3*F2", [[0, 1]]),
    ],
)
def test_reflections_keep_the_constraints(text, turned):
    assert scales_of(specify(text, "variance")).reflections == turned
