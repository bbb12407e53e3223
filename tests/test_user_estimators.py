"""A user's estimator: its admissibility, its further measures, and the versions of its modules."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from examples import snapshot, study, tabulate_in_process
from numpy.testing import assert_allclose

import aqcfa
from aqcfa.errors import StorageError
from aqcfa.model.specification import specify
from aqcfa.study.design.user_source import read_source
from aqcfa.study.report.sources import read_simulation
from aqcfa.study.report.tables.measures import tabulate_user_measures
from aqcfa.study.running.resumption import Resumption
from aqcfa.study.running.upkeep import verify
from aqcfa.study.simulation.admissibility import find_violations
from aqcfa.study.storage.schemas import merge_schemas, name_user_columns

HEYWOOD_DESIGN = {
    "factors": 2, "items_per_factor": {2: [3, 2]}, "correlations": 0.7, "categories": 3,
    "distributions": "normal", "sample_sizes": 60, "loadings": [0.5], "claims": None,
    "replications": 24,
}  # fmt: skip
ESTIMATOR = """
import aqcfa
from helpers.options import ESTIMATOR

def fit(model, data):
    rows = aqcfa.fit(model, data, estimator=ESTIMATOR).parameters
    rows = rows[rows.lhs != rows.rhs]  # no variances, so they must be derived
    measures = {"omega": data.y1.mean(), "rmse": 7, "by_item": {"y2": data.y2.mean()}, "note": "a"}
    if data.y1.sum() % 2:
        measures["rare"] = 1.5
    table = rows[["lhs", "op", "rhs", "free", "std", "std_se"]].assign(doubled=2 * rows["std"])
    return {"parameters": table, "measures": measures, "steps": 4}
"""


def write_estimator(directory, source=ESTIMATOR):
    (directory / "helpers").mkdir()
    (directory / "helpers/__init__.py").touch()
    (directory / "helpers/options.py").write_text("from .values import ESTIMATOR")
    (directory / "helpers/values.py").write_text("ESTIMATOR = 'uls'")
    (directory / "mine.py").write_text(source)
    estimators = ["uls", f"{directory}/mine.py:fit"]
    return HEYWOOD_DESIGN | {"estimators": estimators, "output": str(directory / "out")}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    config = write_estimator(tmp_path_factory.mktemp("user"))
    tabulate_in_process(study(**config))
    return config


def read_table(config, name):
    return pd.read_csv(f"{config['output']}/tables/{name}.csv")


def assert_statuses_match(config):
    fits = pd.read_parquet(f"{config['output']}/fits.parquet")
    statuses = fits.pivot(index="replication", columns="estimator", values="status")
    assert set(statuses.uls) == {"converged", "improper"}
    assert statuses.mine.tolist() == statuses.uls.tolist()
    rmse = read_table(config, "rmse").set_index("estimator").rmse
    assert rmse["mine"] == pytest.approx(rmse["uls"])


def test_heywood_cases_in_a_data_frame_are_improper_as_in_the_built_in_fit(config):
    assert_statuses_match(config)
    causes = read_table(config, "failures").pivot(index="cause", columns="estimator", values="fits")
    assert len(causes) == 2
    assert causes.mine.tolist() == causes.uls.tolist()


@pytest.mark.parametrize(
    ("syntax", "values", "expected"),
    [
        ("F =~ a + b + c", {"F =~ a": 0.995}, "communality of a is 0.9900"),
        ("F =~ a + b + c", {"F =~ a": 0.994}, None),
        ("F =~ a + b + c", {"F =~ a": np.nan}, "F =~ a is nan"),
        ("F =~ a + b + c", {"a ~~ a": -0.1}, "communality of a is 1.1000"),
        # .64 + .49 + 2 * .8 * .7 * r
        ("F =~ a + b + c; G =~ a + d + e", {"F =~ a": 0.8, "G =~ a": 0.7, "F ~~ G": -0.5}, None),
        ("F =~ a + b + c; G =~ a + d + e", {"F =~ a": 0.8, "G =~ a": 0.7, "F ~~ G": 0.1}, "1.2420"),
        ("F =~ a + b + c; G =~ a + d + e", {"F =~ a": 0.8, "G =~ a": 0.7, "F ~~ G": None}, None),
        ("F =~ a + b; G =~ c + d", {"F ~~ G": 1.2}, "is -2.0e-01"),
        ("F =~ a + b; G =~ c + d; H =~ e + f", {"F ~~ G": -0.9}, "linearly dependent"),
        ("F =~ a + b; G =~ c + d; H =~ e + f; S =~ F + G + H", {"S =~ F": 1.1}, "is -2.1e-01"),
        ("F =~ a + b; G =~ c + d; H =~ e + f; S =~ F + G + H; F ~~ 0*F", {"S =~ F": 1}, None),
        ("F =~ a + b + c; F ~ x", {"F ~ x": 1.1}, "linearly dependent"),
        ("F =~ a + b + c; F ~ x + z", {"F ~ x": 1.1}, None),  # x and z may correlate negatively
        ("F =~ a + b + c + d; a ~~ b", {"a ~~ b": 1.1}, "residual correlation"),
    ],
)
def test_admissibility_rules_on_standardized_estimates(syntax, values, expected):
    model = specify(syntax, "variance")
    named = {p.name: 0.5 for p in model.parameters if p.free and p.lhs != p.rhs} | values
    estimates = {tuple(name.split()): value for name, value in named.items() if value is not None}
    message = " ".join(find_violations(estimates, model))
    assert expected in message if expected else message == ""


def test_further_measures_and_columns_are_stored_and_summarised(config):
    plan = study(**config)
    fits = pd.read_parquet(plan.output / "fits.parquet").query("estimator == 'mine'")
    data_sets = [pd.read_parquet(path) for path in sorted(plan.output.glob("data/*/rep-*"))]
    assert_allclose(fits.omega, [data.y1.mean() for data in data_sets])
    assert_allclose(fits["by_item.y2"], [data.y2.mean() for data in data_sets])
    assert fits[["user_rmse", "steps", "note"]].drop_duplicates().to_numpy().tolist() == [
        [7, 4, "a"]
    ]
    assert (fits.rmse != 7).all()

    table = read_table(config, "measures")
    assert list(table)[-6:] == ["measure", "used", "mean", "mean_mcse", "sd", "parameter"]
    assert set(table.estimator) == {"mine"}
    converged = fits[fits.status == "converged"]
    for name in ("omega", "rare"):
        values = converged[name].dropna()
        (row,) = table[table.measure == name][["used", "mean", "mean_mcse", "sd"]].to_numpy()
        assert_allclose(row, [len(values), values.mean(), values.sem(), values.std()])
    assert 0 < converged.rare.count() < len(converged)

    model = next(iter(plan.conditions.values())).model
    refits = [aqcfa.fit(model, data_sets[r - 1], estimator="uls") for r in converged.replication]
    loadings = [fit.parameters["std"][0] for fit in refits]
    (mean,) = table.query("measure == 'doubled' and parameter == 'F1 =~ y1'")["mean"]
    assert mean == pytest.approx(2 * np.mean(loadings))

    report_table = tabulate_user_measures(read_simulation(plan.output, None))
    cell_per_measure = {row.stub[0]: row.cells[0].text for row in report_table.rows}
    assert float(cell_per_measure["omega"]) == pytest.approx(converged.omega.mean(), abs=1e-3)
    assert "doubled" not in cell_per_measure


def test_user_column_names_and_types_never_collide():
    stored_names = ["measures.n", "measures.user_n", "measures.omega", "parameters.z", "status"]
    names = name_user_columns(stored_names, "measures.")
    assert list(names.values()) == ["user_n", "user_user_n", "omega"]
    schemas = [pa.schema({"a": pa.float64(), "b": pa.float64()}), pa.schema({"a": pa.string()})]
    assert merge_schemas(schemas) == pa.schema({"a": pa.string(), "b": pa.float64()})


def test_a_change_to_an_imported_module_stops_the_run(config):
    function = config["estimators"][1]
    source = read_source(function)
    expected = ["helpers/__init__.py", "helpers/options.py", "helpers/values.py"]
    assert [name for name, _ in source.imports] == expected
    (source.path.parent / "unrelated.py").write_text("x = 1")
    Resumption(study(**config | {"replications": 30})).check()
    module_path = source.path.parent / "helpers/values.py"
    module_path.write_text("ESTIMATOR = 'dwls'")
    try:
        with pytest.raises(StorageError, match=r"a function that imports helpers/values\.py"):
            Resumption(study(**config | {"replications": 30})).check()
        Resumption(study(**config, replace=True)).check()
    finally:
        module_path.write_text("ESTIMATOR = 'uls'")


def test_two_versions_of_a_dynamically_imported_module_are_not_pooled(tmp_path):
    source = ESTIMATOR.replace(
        "from helpers.options import ESTIMATOR",
        "import importlib; ESTIMATOR = importlib.import_module('helpers.values').ESTIMATOR",
    )
    config = write_estimator(tmp_path, source) | {"replications": 1}
    tabulate_in_process(study(**config))
    (tmp_path / "helpers/values.py").write_text("ESTIMATOR = 'dwls'")
    with pytest.raises(StorageError, match=r"two versions of the module helpers\.values"):
        tabulate_in_process(study(**config | {"replications": 2}))
    assert "two versions of the module" in " ".join(verify(tmp_path / "out"))


SPARSE_ESTIMATOR = """
import aqcfa

def fit(model, data):
    rows = aqcfa.fit(model, data, estimator="uls").parameters.query("op == '=~'")
    rows = rows.assign(std=rows["std"].mask(rows.rhs == "y1", 0.0))
    is_odd = data.y1.sum() % 2
    measures = {"omega": "NA" if is_odd else 0.8, "rmsea": "NA"}
    return {"parameters": rows[1:] if is_odd else rows, "measures": measures}
"""


def test_the_rmse_counts_an_estimate_of_zero_and_needs_every_loading(tmp_path):
    config = write_estimator(tmp_path, SPARSE_ESTIMATOR) | {"replications": 6, "sample_sizes": 600}
    output = tabulate_in_process(study(**config)).output
    fits = pd.read_parquet(output / "fits.parquet").query("estimator == 'mine'")
    estimates = pd.read_parquet(output / "estimates.parquet").query("estimator == 'mine'")
    squares = ((estimates["std"] - estimates["true_std"]) ** 2).groupby(estimates.replication)
    expected = np.sqrt(squares.mean()).where(squares.size() == 5)
    assert 0 < expected.count() < 6
    assert_allclose(fits.rmse, expected)
    assert (fits.status == "converged").all()
    omega = read_table(config, "measures").query("measure == 'omega'")
    assert omega[["used", "mean"]].to_numpy().tolist() == [[expected.count(), pytest.approx(0.8)]]


def rewrite_in_earlier_format(path):
    """Drop what earlier versions did not store, and undo the admissibility check."""
    with pq.ParquetFile(path) as file:
        table = file.read()
    metadata = table.schema.metadata
    settings = json.loads(metadata[b"aqcfa.settings"]) | {"source_code": "0" * 12}
    del settings["imports"]
    table = table.select([n for n in table.column_names if "." not in n and "modules" not in n])
    for name, value in {"status": "converged", "message": ""}.items():
        table = table.set_column(table.column_names.index(name), name, pa.repeat(value, len(table)))
    metadata |= {b"aqcfa.settings": json.dumps(settings)}
    pq.write_table(table.replace_schema_metadata(metadata), path)


def test_fits_in_the_earlier_format_are_kept_and_checked_for_admissibility(config):
    plan = study(**config)
    for path in plan.output.glob("fits/*/mine/rep-*"):
        rewrite_in_earlier_format(path)
    for path in plan.output.glob("manifests/*/mine/*"):
        path.unlink()
    stored_fits = snapshot(plan.output, "fits/*/*/*")
    resumption = Resumption(plan)
    resumption.check()
    resumption.begin([])
    tabulate_in_process(plan)
    assert snapshot(plan.output, "fits/*/*/*") == stored_fits
    assert_statuses_match(config)
