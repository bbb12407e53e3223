"""What the outputs say, and that users' names stay text in all of them."""

import json
import os
import subprocess
import sys
from html import escape
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import aqcfa
from aqcfa import progress
from aqcfa.cli import app
from aqcfa.model.syntax import quoted

CLEAN = pd.read_csv(Path(__file__).parent / "exports" / "clean.csv")
MODEL = "F =~ y1 + y2 + y3 + y4"
NAMES = ['=SUM(1,"2") #1; a~b', "<b>50% & $5_x</b> | *{\\q}", "@How calm, in 'all'?", "चिंता4"]
NAMED = CLEAN.set_axis(NAMES, axis=1)
NAMED_MODEL = f"`+F 1` =~ {' + '.join(map(quoted, NAMES))}"


@pytest.mark.parametrize("estimator", ["aq", "dwls", "ml"])
def test_any_name_gives_the_same_fit_and_stays_text(estimator, tmp_path):
    fit = aqcfa.fit(NAMED_MODEL, NAMED, estimator=estimator)
    plain = aqcfa.fit(MODEL, CLEAN, estimator=estimator)
    assert fit.parameters.est.tolist() == plain.parameters.est.tolist()
    assert [row["rhs"] for row in json.loads(fit.to_json())["parameters"][:4]] == NAMES
    for name in NAMES:
        assert name in fit.summary()
        assert escape(name) in fit._repr_html_()
    assert NAMES[1] not in fit._repr_html_()
    for ending, written in [
        ("md", r"\<b\>50% \& \$5\_x\</b\> \| \*{\\q}"),
        (
            "tex",
            r"50\% \& \$5\_x\ensuremath{<}/b\ensuremath{>} \textbar{} {*}\{\textbackslash{}q\}",
        ),
    ]:
        fit.export(tmp_path / f"a.{ending}")
        assert written in (tmp_path / f"a.{ending}").read_text(encoding="utf-8")


def test_names_pass_through_reversing_and_comparing():
    turned = NAMED.assign(**{NAMES[2]: 6 - CLEAN.y3})
    assert aqcfa.compare(NAMED_MODEL, turned, quadrature=3).reversed_items == (NAMES[2],)
    fit = aqcfa.fit(NAMED_MODEL, turned, reverse=f'"{NAMES[2]}",`{NAMES[3]}`', quadrature=3)
    assert fit.responses.reversed_items == tuple(NAMES[2:])


def test_a_backtick_in_a_column_is_written_as_an_apostrophe():
    data = CLEAN.rename(columns={"y1": "I`m\ncalm"})
    assert aqcfa.fit(MODEL.replace("y1", "`I'm calm`"), data, quadrature=3).n == 120


def test_no_csv_file_has_a_name_as_a_formula(tmp_path):
    NAMED.to_csv(tmp_path / "data.csv", index=False)
    kinds = ["table", "scores", "residuals", "modification-indices"]
    outputs = [f"--{kind}={tmp_path / kind}.csv" for kind in kinds]
    arguments = ["fit", str(tmp_path / "data.csv"), "--model", NAMED_MODEL, "--estimator=dwls"]
    assert CliRunner().invoke(app, arguments + outputs).exit_code == 0
    for kind in kinds:
        cells = set(pd.read_csv(tmp_path / f"{kind}.csv", header=None, dtype=str).to_numpy().flat)
        assert not cells & {"+F 1", "+F 1_se", NAMES[0], NAMES[2]}
        assert ("'+F 1" if kind == "scores" else f"'{NAMES[0]}") in cells


@pytest.mark.parametrize("as_json", [False, True])
def test_a_name_that_the_console_cannot_write_stops_nothing(as_json, tmp_path):
    NAMED.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "model.txt").write_text(NAMED_MODEL, encoding="utf-8")
    command = [sys.executable, "-c", "from aqcfa.cli import app; app()", "fit", "data.csv"]
    printed = subprocess.check_output(
        [*command, "--model=model.txt", "--estimator=ml", *["--json"] * as_json],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert NAMES[3].encode("utf-8" if as_json else "unicode_escape") in printed


def test_an_export_spares_a_data_file_that_could_not_be_read_as_it_is(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN.to_csv(index=False) + "1,2,3,4,5\n")
    with pytest.raises(aqcfa.AqcfaError, match="holds this fit's data"):
        aqcfa.fit(MODEL, CLEAN, quadrature=3).export(tmp_path / "a.csv")


@pytest.mark.parametrize("steps", [1, 200])
def test_a_csv_export_has_the_status(steps, tmp_path):
    fit = aqcfa.fit(MODEL, CLEAN, quadrature=5, max_iterations=steps)
    fit.export(tmp_path / "a.csv")
    assert set(pd.read_csv(tmp_path / "a.csv").status) == {fit.status}
    assert (fit.status == "converged") == (steps > 1)


@pytest.mark.parametrize(
    ("link", "variance"),
    [("probit", "1"), ("logit", "3.29"), ("loglog", "1.645"), ("cloglog", "1.645")],
)
def test_the_summary_states_the_error_variance_and_first_any_keying_that_matters(link, variance):
    data, options = CLEAN.assign(y3=6 - CLEAN.y3), {"link": link, "quadrature": 3}
    summary = " ".join(aqcfa.fit(MODEL, data, **options).summary().split())
    assert f"Error variance {variance}, fixed by the link" in summary
    assert summary.startswith("Some items load negatively: y3." if "loglog" in link else "Status")
    assert aqcfa.fit(MODEL, data, reverse="y3", **options).summary().startswith("Status")
    assert aqcfa.fit(MODEL, data, max_iterations=1, **options).summary().startswith("NOT CONV")


def test_progress_stays_out_of_a_log(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    aqcfa.fit(MODEL, CLEAN, quadrature=3)
    assert "\r" not in capsys.readouterr().err
