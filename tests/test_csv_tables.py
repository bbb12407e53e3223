"""A study's CSV tables hold no formula, and read back with the original text."""

import csv
from io import StringIO

import pandas as pd
import pytest
from examples import study, tabulate_in_process

from aqcfa.model.syntax import quoted
from aqcfa.study.report.sources import read_simulation
from aqcfa.study.storage.csv_tables import format_csv, parse_csv

FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1+1", '=HYPERLINK("a","b")', "=1\n+1"]
OTHER_TEXTS = ["'=1+1", "''=1+1", "'quoted'", "NA", "007", "-0.5", "=~", "a,b", "a\r=1+1"]


def read_cells(text):
    return [cell for row in csv.reader(StringIO(text, newline="")) for cell in row]


@pytest.mark.parametrize("dtype", ["str", "string", object, "category"])
def test_text_is_escaped_and_restored(dtype):
    names = [*FORMULAS, *OTHER_TEXTS]
    table = pd.DataFrame({"lhs": pd.Series([*names, None], dtype=dtype), "=measure": -1.5})
    text = format_csv(table)
    unescaped = {cell for cell in read_cells(text) if cell.startswith(tuple("=+-@\t\r"))}
    assert unescaped == {"-1.5", "-0.5", "=~"}
    assert table["lhs"][0] == "=1+1"

    restored = parse_csv(text, ["lhs"])
    assert list(restored) == ["lhs", "=measure"]
    assert restored["lhs"][:-1].tolist() == names
    assert restored["lhs"].isna().sum() == 1
    assert (restored["=measure"] == -1.5).all()
    assert format_csv(restored) == text


def test_a_studys_tables_hold_no_formula_and_the_report_reads_the_names(tmp_path):
    names = ["=1+1", "@SUM(A1)", "-2+3"]
    population = tmp_path / "population.txt"
    population.write_text(f"F =~ {' + '.join(f'0.7*{quoted(name)}' for name in names)}")
    config = {"categories": 3, "distributions": "normal", "sample_sizes": 300, "estimators": "dwls"}
    output = tmp_path / "results"
    tabulate_in_process(
        study(**config, populations=str(population), replications=3, output=str(output))
    )
    for path in output.rglob("*.csv"):
        assert not set(names) & set(read_cells(path.read_text())), path
    tables = read_simulation(output, None).long
    for name in ("populations", "parameters", "planning"):
        assert "'=1+1" in read_cells((output / f"tables/{name}.csv").read_text())
        assert set(names) <= set(tables[name]["rhs"])
