"""A fit's figures, its tables for a paper, and its report."""

import re
from base64 import b64decode

import numpy as np
import pandas as pd
import pytest
from examples import ONE, TWO, wide_tables
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import aqcfa
from aqcfa.display import reports
from aqcfa.display.figures.of_fits import KINDS

NASTY = r"<b>$x_1$ & \y"


@pytest.fixture(scope="module")
def fit():
    frame = TWO.draw(400, "loglog")
    frame.iloc[:24, 0] = np.nan
    return aqcfa.fit(TWO.text, frame.assign(y3=4 - frame.y3), link="loglog", reverse="y3")


def page_of(result, folder):
    result.report(folder / "report.html")
    page = (folder / "report.html").read_text()
    assert not re.findall(r'(?:src|href)="(?!data:|#)|url\(|@import|<script', page)
    assert not re.search(r"\b(nan|None)\b", re.sub(r'base64,[^"]*', "", page))
    return page


def test_the_page_says_what_was_done_and_holds_each_table(fit, tmp_path):
    page = page_of(fit, tmp_path)
    for words in [
        "2 factors to 6 items with 3 to 4 ordered categories, from 400 people",
        "We reversed y3 first. Missing answers (1.0%) were handled by full information",
        "under the log-log link",
        f"C2 = {fit.measures['chisq']:.2f}, df = 8",
    ]:
        assert words in page
    assert page.count("<img") == 4
    files = dict(re.findall(r'download="([\w.]+)" href="data:text/plain;base64,([^"]*)', page))
    assert {"fit", "loadings", "correlations", "reliability"} < {name[:-4] for name in files}
    for name, content in files.items():
        fit.export(tmp_path / name, table=name.split(".")[0])
        assert (tmp_path / name).read_bytes() == b64decode(content)
    (matrix,) = wide_tables(tmp_path / "loadings.md")
    assert list(matrix) == ["Item", "F1", "F2", "Communality"]
    row = fit.parameters.iloc[4]
    assert matrix.iloc[4].tolist() == [
        "y5", "", f"{row['std']:.2f} ({row.std_se:.2f})", f"{row['std'] ** 2:.2f}"
    ]  # fmt: skip
    with pytest.raises(aqcfa.AqcfaError, match=r"no table 'loading'.*loadings"):
        fit.export(tmp_path / "x.tex", table="loading")


def test_the_figures_show_the_fits_numbers(fit, tmp_path):
    texts = [text.get_text() for text in fit.plot().axes[0].texts]
    shown = fit.parameters.query("op != '|' and free")["std"]
    assert sorted(t for t in texts if t[0] == ".") == sorted(f"{x:.2f}"[1:] for x in shown)
    curves = fit.plot("curves", items="y2").axes[0].lines
    assert_allclose(sum(line.get_ydata() for line in curves), 1)
    assert len(curves) == 4
    total = fit.plot("information").axes[1].lines[3].get_ydata()
    assert_allclose(total, fit.information().query("factor == 'F2'").information)
    image = fit.plot("residuals", tmp_path / "r.pdf").axes[0].images[0].get_array()
    assert image[4, 1] == fit.residuals().y2.y5
    assert (tmp_path / "r.pdf").read_bytes().startswith(b"%PDF")
    for arguments, words in [(["path"], "The plots are paths"), (["paths", "a.xyz"], "must end")]:
        with pytest.raises(aqcfa.AqcfaError, match=words):
            fit.plot(*arguments)


def test_names_stay_text(tmp_path):
    frame = ONE.draw(200).rename(columns={"y1": NASTY})
    fit = aqcfa.fit(f"`=F{NASTY}` =~ `{NASTY}` + y2 + y3 + y4", frame)
    assert "<b>" not in page_of(fit, tmp_path)
    fit.export(tmp_path / "r.csv", table="reliability")
    assert pd.read_csv(tmp_path / "r.csv").Factor[0].startswith("'=F")
    fit.plot("curves").savefig(tmp_path / "later.png")  # outside the style, it is still no formula


@pytest.mark.parametrize(
    ("more", "options", "tables", "words"),
    [
        ("; y1 ~~ y4", {"estimator": "dwls"}, "modifications parameters", "scaled and shifted"),
        ("", {"estimator": "ml"}, "reliability", "taken as continuous"),
        ("", {"group": "site", "group_equal": "loadings"}, "item_fit irt", "had equal loadings"),
        ("; F1 ~ w", {}, "loadings parameters", "C2 is withheld: it does not allow for covariates"),
        ("", {"weights": "w"}, "reliability", "does not allow for a sampling design"),
        ("", {"max_iterations": 1}, "loadings", "Do not publish its estimates"),
    ],
)
def test_every_kind_of_fit_has_a_report(more, options, tables, words, tmp_path, monkeypatch):
    monkeypatch.setattr(reports, "saved", lambda plot, ending: b"")  # drawing is what takes time
    frame = TWO.draw(400).assign(site=["a", "b"] * 200, w=np.linspace(1, 2, 400))
    page = page_of(aqcfa.fit(TWO.text + more, frame, **options), tmp_path)
    assert set(tables.split()) <= set(re.findall(r'class="table" id="(\w+)"', page))
    assert words in page


def test_a_comparison_reports_its_best_link(tmp_path, monkeypatch):
    monkeypatch.setattr(reports, "saved", lambda plot, ending: b"")
    page = page_of(aqcfa.compare(TWO.text, TWO.draw(2000, "cloglog")), tmp_path)
    assert "and chose complementary log-log" in page
    assert {"links", "link_fit", "loadings"} < set(re.findall(r'class="table" id="(\w+)"', page))


def test_a_ladder_reports_its_levels_and_its_last_model(tmp_path, monkeypatch):
    monkeypatch.setattr(reports, "saved", lambda plot, ending: b"")
    ladder = aqcfa.invariance(TWO.text, TWO.draw(800).assign(site=["a", "b"] * 400), group="site")
    page = page_of(ladder, tmp_path)
    assert (
        "We tested configural, metric and scalar invariance in turn, and report the scalar" in page
    )
    tables = re.findall(r'class="table" id="(\w+)"', page)
    assert tables[:5] == ["levels", "constraints", "means", "fit", "loadings"]


def test_a_large_model_has_every_figure():
    factors = np.random.default_rng(0).normal(size=(500, 8))
    scores = factors.repeat(7, axis=1) + np.random.default_rng(1).normal(size=(500, 56))
    frame = pd.DataFrame(np.digitize(scores, [-0.7, 0.7])).add_prefix("y")
    text = "\n".join(f"F{f} =~ {' + '.join(frame.columns[7 * f : 7 * f + 7])}" for f in range(8))
    fit = aqcfa.fit(text, frame, estimator="uls")
    figures = {kind: fit.plot(kind) for kind in KINDS[:-1]}
    assert all(isinstance(figure, Figure) for figure in figures.values())
    assert len(figures["paths"].axes[0].texts) == 8 + 2 * 56
    labels = figures["residuals"].axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == list(fit.model.factors)


def test_a_report_replaces_no_input(tmp_path):
    (model := tmp_path / "model.html").write_text(TWO.text)
    with pytest.raises(aqcfa.AqcfaError, match="holds this fit's data or model"):
        aqcfa.fit(model, TWO.draw(200)).report(model)
