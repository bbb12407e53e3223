"""The examples in the pages on judging, scoring and reports run."""

import shutil

import pytest
from examples import ROOT
from test_cli import blocks


@pytest.mark.parametrize(
    ("page", "outcome"),
    [("judging", "s_x2"), ("scoring", "calm.json"), ("reports", "loadings.tex")],
)
def test_a_pages_example_runs(page, outcome, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "src/aqcfa/example", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks(f"docs/{page}.md", "python")), {})
    assert (tmp_path / outcome).exists() or outcome in capsys.readouterr().out
