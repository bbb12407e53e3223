"""What the commands print can be pasted into a shell, or redirected into a file."""

import io
import json
import os
import shlex
import sys

import numpy as np
import pandas as pd
import pytest
from oracle import draw
from typer.testing import CliRunner

import aqcfa
from aqcfa.cli import app
from aqcfa.display.tables.table import section
from aqcfa.display.tables.text import as_text
from aqcfa.estimation.options import Options

ITEMS = ["it's $HOME, isn't it", 'a "quoted" name, reverse-keyed', "y3", "y4", "y5", "y6"]
MODEL = "F =~ " + " + ".join(f"`{item}`" for item in ITEMS)


def test_the_printed_options_fit_the_partial_model(tmp_path):
    thresholds = np.array([-1.0, 0.4, 2.0])
    shifts = np.c_[[0.8, -0.8, 0, 0, 0, 0]]
    data = pd.concat(
        draw(g, 800, [[1.5]] * 6, [[1]], thresholds - g * shifts, "loglog") for g in (0, 1)
    )
    data = data.assign(y2=5 - data["y2"]).set_axis(ITEMS, axis=1).assign(g=np.repeat([0, 1], 800))
    data.to_csv(path := tmp_path / "data.csv", index=False)
    ladder = aqcfa.invariance(MODEL, path, group="g")
    line = ladder.summary().split("To fit it:\n")[1].splitlines()[0]
    assert len(line) > 100
    assert ladder.reversed_items == (ITEMS[1],)
    arguments = ["fit", str(path), "--model", MODEL, "--group", "g", "--json", *shlex.split(line)]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["loglik"] == pytest.approx(ladder.fits["partial"].loglik)


def test_a_list_option_may_span_lines():
    options = Options(
        group="g", group_equal="loadings,\nthresholds", group_partial="y1|t1,\r\ny1|t2"
    )
    assert options.group_equal == ("loadings", "thresholds")
    assert options.group_partial == ("y1|t1", "y1|t2")


def test_a_long_token_is_never_split():
    token = "y1|t1," * 30
    assert (
        token in as_text([section(f"A title with {token}", notes=[f"Use {token} here."])]).split()
    )
    assert as_text([section(notes=[token])]) == token


def test_scores_on_standard_output_have_windows_newlines_once(tmp_path, monkeypatch):
    data = draw(1, 100, [[1]] * 3, [[1]], [[-0.5, 0.5]] * 3)
    data.to_csv(tmp_path / "data.csv", index=False)
    aqcfa.fit("F =~ y1 + y2 + y3", data).save(tmp_path / "fit.json")
    buffer = io.BytesIO()
    monkeypatch.setattr(os, "linesep", "\r\n")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(buffer, newline="\r\n", write_through=True))
    app(["score", str(tmp_path / "fit.json"), str(tmp_path / "data.csv")], standalone_mode=False)
    output = buffer.getvalue()
    assert output.count(b"\r") == output.count(b"\r\n") == 1 + len(data)
