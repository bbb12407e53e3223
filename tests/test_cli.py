"""The commands, what they print and write, and the manual's examples."""

import json
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pandas as pd
import pytest
from examples import ONE, ROOT, wide_tables
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import aqcfa
from aqcfa.cli import app

SURVEY = ["survey.csv", "--model", "model.txt", "--missing", "9"]


def call(*arguments, code=0):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    call("example")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_tutorial_runs_and_prints_what_it_shows():
    script = "exec 2>&1\n" + "".join(blocks("docs/tutorial.md", "sh")).replace("# stops", "|| true")
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    done = subprocess.run(
        ["bash", "-ec", script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    printed = " ".join(done.stdout.split())
    for shown in blocks("docs/tutorial.md", "text"):
        for part in shown.split("…"):
            assert " ".join(part.split()) in printed
    assert all(Path(name).stat().st_size for name in ("orders.png", "scores.csv", "estimates.tex"))


def test_the_librarys_manual_runs(capsys):
    exec("".join(blocks("docs/library.md", "python")), {})
    assert "Status: converged" in capsys.readouterr().out


def test_json_is_the_librarys_fit():
    printed = json.loads(
        call("fit", *SURVEY, "--link", "logit", "--quadrature", "5", "--json").stdout
    )
    fit = aqcfa.fit("model.txt", pd.read_csv("survey.csv"), link="logit", quadrature=5, missing=9)
    for name in ("status", "n", "loglik", "aic", "bic", "quadrature"):
        assert printed[name] == getattr(fit, name)
    pd.testing.assert_frame_equal(pd.DataFrame(printed["parameters"]), fit.table())
    first = printed["parameters"][0]
    assert first["ci_upper"] == pytest.approx(first["est"] + 1.959964 * first["se"])


def test_the_other_commands_print_json():
    ranking = json.loads(call("compare", *SURVEY, "--quadrature", "5", "--json").stdout)
    assert (ranking["best"], ranking["reversed"]) == ("loglog", ["calm3"])
    orders = json.loads(call("check-quadrature", *SURVEY, "--orders", "3,5,8", "--json").stdout)
    assert [row["quadrature"] for row in orders["orders"]] == [3, 5, 8]
    assert orders["orders"][0]["loglik_change"] is None
    apart = Path("model.txt").read_text() + "Calm ~~ 0*Energy"
    assert json.loads(call("lrt", *SURVEY, "--against", apart, "--json").stdout)["df"] == 1


def test_a_fit_that_did_not_converge_says_so_first():
    assert call("fit", *SURVEY, "--max-iterations", "1", code=1).stdout.startswith("NOT CONVERGED")


def test_dropped_rows_and_unused_categories_are_reported_and_scores_keep_their_rows():
    frame = pd.read_csv("survey.csv").replace({"calm1": {2: 1}})
    frame.iloc[[1, 4], 1:] = 9
    frame.to_csv("survey.csv", index=False)
    printed = call("fit", *SURVEY, "--scores", "scores.csv").stdout
    assert "Dropped 2 row(s) with no answers: data row 2, 5." in printed
    assert "no threshold: calm1: 2." in printed
    scores = pd.read_csv("scores.csv", index_col="row")
    assert scores.index[scores.Calm.isna()].tolist() == [2, 5]
    assert_allclose(scores, aqcfa.fit("model.txt", frame, missing=[9]).scores())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (SURVEY[:3], "calm1 has 9"),
        (["absent.csv", *SURVEY[1:]], "There is no file absent.csv"),
        ([*SURVEY, "--model", "modle.txt"], "neither a readable file nor a model"),
        ([*SURVEY, "--model", "F =~ calm1 + calm2 + clam3"], "Did you mean 'calm3'"),
        ([*SURVEY, "--model", "F =~ calm1 + calm2 + id"], "id has .* looks continuous"),
        ([*SURVEY, "--model", "F =~ calm1 + calm2"], "not identified"),
        ([*SURVEY, "--model", "F =~ calm1 + calm2 + calm3; F ~ calm1"], "Regressions"),
        ([*SURVEY, "--missing", "1,2,3,4"], "Every answer to calm1 is 5"),
        ([*SURVEY, "--quadrature", "many"], "whole number"),
        ([*SURVEY, "--se", "robust"], "Use 'observed' or 'sandwich'"),
        ([*SURVEY, "--scores", "./survey.csv"], "would replace"),
        ([*SURVEY, "--scores", "nowhere/scores.csv"], "no folder nowhere"),
        ([*SURVEY, "--scores", "scores.xlsx"], "must end in"),
        ([*SURVEY, "--table", "table.docx"], "must end in"),
    ],
)
def test_bad_input_gets_one_plain_line(arguments, cause):
    result = call("fit", *arguments, code=2)
    assert result.stdout == ""
    assert re.fullmatch(f"Error: .*{cause}.*\n", result.stderr)


def test_the_example_replaces_nobodys_file():
    Path("survey.csv").write_text("mine")
    assert "another survey.csv" in call("example", code=2).stderr
    assert Path("survey.csv").read_text() == "mine"


def test_users_text_stays_text_in_every_format():
    words = ["=1+1", "<b>50%</b> & $", "a_b|\\c", "x"]
    frame = ONE.draw(200).map(lambda code: words[int(code) - 1]).add_prefix("my_")
    fit = aqcfa.fit("F =~ " + " + ".join(frame), frame, levels=words, quadrature=5)
    assert "<b>50%" not in fit._repr_html_()
    assert "&lt;b&gt;50%" in fit._repr_html_()
    for name in ("t.csv", "t.md", "t.tex"):
        fit.export(name)
    stored = pd.read_csv("t.csv")
    assert stored.rhs[5] == "'=1+1|<b>50%</b> & $"
    assert_allclose(stored.est, fit.parameters.est)
    (table,) = wide_tables(Path("t.md"))
    assert table.Estimate.tolist() == [f"{value:.3f}" for value in fit.parameters.est]
    latex = Path("t.tex").read_text()
    assert r"my\_y1" in latex
    assert r"50\%" in latex
    assert {len(re.findall(r"(?<!\\)&", row)) for row in latex.splitlines() if "&" in row} == {6}


@pytest.mark.parametrize(
    ("arguments", "se", "test", "words"),
    [
        (["gh", "--quadrature", "15"], "observed", "c2", "plain Gauss-Hermite"),
        (["dwls"], "robust", "scaled.shifted", "scaled and shifted"),
        (["wls"], "expected", "standard", "pairwise deletion"),
        (["ml", "--robust"], "robust", "satorra.bentler", "Satorra-Bentler"),
    ],
)
def test_every_output_names_the_method(arguments, se, test, words):
    fit, name = ["fit", *SURVEY, "--estimator", *arguments], arguments[0]
    printed = call(*fit, "--table", "t.md", "--residuals", "r.csv", "--scores", "s.csv").stdout
    stored = json.loads(call(*fit, "--json", "--table", "t.csv").stdout)
    call(*fit, "--table", "t.tex")
    assert (stored["estimator"], stored["se"], stored["test"]) == (name, se, test)
    for text in (printed, Path("t.md").read_text(), Path("t.tex").read_text()):
        assert words in text
        assert f"({name})" in text
    assert pd.read_csv("t.csv").loc[0, ["estimator", "se_kind"]].tolist() == [name, se]
    assert_allclose(pd.read_csv("r.csv", index_col="item"), pd.DataFrame(stored["residuals"]))
    assert f"{stored['reliability']['Calm']['omega']:.3f}" in printed
    lead = next(key for key in stored["measures"] if key.startswith("chisq"))
    assert lead == ("chisq" if test in ("standard", "c2") else "chisq.scaled")
    value = stored["measures"][lead]
    assert re.search(rf"{'C2' if test == 'c2' else 'Chi-square'} +{value:.3f}", printed)
    in_note = f"C2 = {value:.2f}" if test == "c2" else f"square = {value:.3f}"
    assert in_note in Path("t.md").read_text()


def test_a_matrix_its_modification_indices_and_a_difference_test():
    matrix = pd.read_csv("survey.csv", na_values=[9]).drop(columns="id").dropna().corr()
    matrix.to_csv("r.csv")
    given = ["r.csv", "--model", "model.txt", "--estimator", "ml", "--likelihood", "wishart"]
    assert "needs the number of people" in call("fit", *given, code=2).stderr
    printed = call("fit", *given, "--n", "500", "--modification-indices", "mi.csv").stdout
    assert "The data are correlations" in printed
    first = pd.read_csv("mi.csv").iloc[0]
    freed = f"{Path('model.txt').read_text()}\n{first.lhs} {first.op} {first.rhs}"
    test = json.loads(call("lrt", *given, "--n", "500", "--against", freed, "--json").stdout)
    assert (test["df"], test["chisq"]) == (1, pytest.approx(first.mi, rel=0.1))
    corrected = call("lrt", *SURVEY, "--against", freed, "--estimator", "dwls").stdout
    assert "Satorra (2000)" in corrected
    assert "has no link" in call("compare", *SURVEY, "--estimator", "dwls", code=2).stderr


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_no_output_replaces_the_data_or_the_model_by_any_name(link):
    before = Path("survey.csv").read_bytes(), Path("model.txt").read_bytes()
    link("survey.csv", "twin.csv")
    link("model.txt", "twin.md")
    for option, name in [("--scores", "twin.csv"), ("--table", "twin.md")]:
        assert "would replace another file" in call("fit", *SURVEY, option, name, code=2).stderr
    fit = aqcfa.fit("model.txt", "survey.csv", missing=9, estimator="dwls")
    of_a_frame = aqcfa.fit("model.txt", pd.read_csv("survey.csv"), missing=9, estimator="dwls")
    compared = aqcfa.compare("model.txt", "survey.csv", missing=9, quadrature=1).fits["logit"]
    for result in (fit, of_a_frame, compared):
        for name in ("survey.csv", "twin.csv", "twin.md"):
            with pytest.raises(aqcfa.AqcfaError, match="holds this fit's data or model"):
                result.export(name)
        result.export("table.csv")  # over the one before
    assert (Path("survey.csv").read_bytes(), Path("model.txt").read_bytes()) == before
