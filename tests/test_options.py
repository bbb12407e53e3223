"""One set of options, in lavaan's spellings too, for the library, the commands and the study."""

import inspect
import json

import pytest
from examples import MIXED, TWO, study
from typer.main import get_command
from typer.testing import CliRunner

import aqcfa
from aqcfa.cli import app
from aqcfa.errors import ConfigError
from aqcfa.estimation.options import Options


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"estimator": "WLSMV"}, {"estimator": "dwls"}),
        ({"estimator": "ulsmv"}, {"estimator": "uls"}),
        ({"estimator": "MLM"}, {"estimator": "ml", "robust": True}),
        (
            {"estimator": "AQ", "link": "Logit", "se": "Sandwich"},
            {"link": "logit", "se": "sandwich"},
        ),
        ({"std.lv": True}, {"std_lv": True, "scaling": "variance"}),
        ({"std_lv": False}, {"std_lv": False, "scaling": "MARKER"}),
    ],
)
def test_spellings(given, meant):
    assert Options.of(given) == Options(**meant)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"ordered": True}, "Every item is ordinal"),
        ({"sample.nobs": 100}, "It is called n"),
        ({"quadratur": 5}, "Did you mean 'quadrature'"),
        ({"estimator": "PML"}, "The nearest is aq"),
        ({"std_lv": True, "scaling": "marker"}, "contradicts"),
        ({"orthogonal": "no"}, "True or False"),
        ({"missing": "pairwise"}, "use dwls or uls or wls"),
        ({"estimator": "dwls", "missing": "fiml"}, "use aq or gh"),
        ({"estimator": "ml", "missing": "two.stage"}, "has no missing='two.stage'"),
        ({"missing": ["fiml", "listwise"]}, "two treatments"),
    ],
)
def test_what_cannot_be_honoured_gets_a_pointer(given, cause):
    with pytest.raises(aqcfa.ModelError, match=cause):
        aqcfa.fit(TWO.text, TWO.draw(50), **given)


@pytest.mark.parametrize(("estimator", "default"), [("aq", "FIML"), ("dwls", "pairwise")])
def test_lavaans_keywords_for_missing_answers(estimator, default):
    frame = MIXED.draw(600)

    def estimates(data, **options):
        return aqcfa.fit(MIXED.text, data, estimator=estimator, **options).estimates.tolist()

    assert estimates(frame, missing=default) == estimates(frame)
    assert estimates(frame, missing="listwise") == estimates(frame.dropna())
    assert estimates(frame.fillna(9), missing=[9, "listwise"]) == estimates(frame.dropna())


@pytest.mark.parametrize(
    ("command", "function"),
    [("fit", "fit"), ("lrt", "fit"), ("compare", "compare"), ("check-quadrature",) * 2],
)
def test_each_command_has_its_functions_options(command, function):
    keywords = inspect.signature(getattr(aqcfa, function.replace("-", "_"))).parameters
    assert set(keywords) <= {option.name for option in get_command(app).commands[command].params}


def test_lrt_heeds_the_iteration_limit(tmp_path):
    TWO.draw(300).to_csv(path := tmp_path / "answers.csv", index=False)
    arguments = ["lrt", str(path), "--model", TWO.text, "--against", TWO.text + "; F1 ~~ 0*F2"]
    arguments += ["--estimator", "WLSMV", "--std-lv", "--json"]
    assert json.loads(CliRunner().invoke(app, arguments).stdout)["df"] == 1
    limited = CliRunner().invoke(app, [*arguments, "--max-iterations", "1"])
    assert (limited.exit_code, "iteration_limit" in limited.output) == (2, True)


def fitted_in_a_study(text, **changes):
    plan = study(factors=[2], fitted_models=["mine"], models={"mine": text}, **changes)
    condition = next(iter(plan.conditions.values()))
    return condition.fitted.disturbances.free.diagonal().tolist()


def test_a_studys_scaling_decides_how_its_models_are_read():
    ambiguous, marked = TWO.text + "; F1 ~~ 0.4*F2", TWO.text.replace("y1", "1*y1")
    with pytest.raises(ConfigError, match=r"fitted_models: mine.*two different models"):
        fitted_in_a_study(ambiguous)
    assert fitted_in_a_study(ambiguous, scaling="variance") == [False, False]
    assert fitted_in_a_study(ambiguous, scaling="marker") == [True, True]
    assert fitted_in_a_study(marked) == [True, False]
    assert fitted_in_a_study(marked, scaling="variance") == [False, False]
