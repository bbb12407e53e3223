"""Whatever happens to a study's file, a run repairs it, or stops and `verify` then names it."""

import json
import re
import shlex
import shutil
import tarfile

import pandas as pd
import pytest
from examples import ROOT, command, results, run, snapshot, study, tabulate_in_process, with_config

from aqcfa.errors import StorageError
from aqcfa.study.performance.aggregation import collect_condition, combine
from aqcfa.study.performance.summary import summarise_condition
from aqcfa.study.performance.tables import write_tables
from aqcfa.study.pisa.files import read_fits, read_responses, write_fits, write_responses
from aqcfa.study.running.resumption import Resumption, withdraw_unfulfilled
from aqcfa.study.running.upkeep import list_needed_files, verify
from aqcfa.study.simulation.fitting import fit_block
from aqcfa.study.simulation.generation import generate_block
from aqcfa.study.storage.files import DamageError
from aqcfa.study.storage.provenance import digest
from aqcfa.study.storage.publishing import publishing

CONFIG = {
    "replications": 2,
    "factors": [2],
    "items_per_factor": {2: [3, 3]},
    "correlations": [0.4],
    "categories": [3],
    "distributions": ["normal"],
    "sample_sizes": [200],
    "estimators": ["uls"],
    "claims": None,
}
CONDITION = "f2_r0.4_c3_normal_n200"


def edit_content(path):
    """Change one bit in a Parquet file's first page, or one digit of a text's first long number."""
    content = bytearray(path.read_bytes())
    index = 40 if path.suffix == ".parquet" else re.search(rb"\d{3}", content).end() - 1
    content[index] ^= 1
    path.write_bytes(content)


DAMAGES = {
    "truncate": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "edit": edit_content,
    "delete": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
}
FILE_PATTERNS = [
    "data/*/rep-00001.parquet",
    "fits/*/*/rep-00001.parquet",
    "manifests/*/uls/*.json",
    "collected/*/fits.*.parquet",
    "collected/*/measures.*.json",
    "collected/*/settings.*.json",
    "conditions/*.csv",
    "fits.parquet",
    "tables/convergence.csv",
    "tables/settings.*.json",
    ".written/collected.f2*.json",
]


def run_in_process(plan, force=False):
    """Do as the Snakefile does. `force` is --forcerun of every rule from `summarise` on."""
    summaries = plan.summaries
    fits, estimates, measures, record = (
        summaries.collected(CONDITION, kind)
        for kind in ("fits", "estimates", "measures", "settings")
    )
    withdraw_unfulfilled(plan.output, [record, summaries.combined_record, summaries.table_record])
    Resumption(plan).check()
    (block,) = plan.blocks
    data, series = plan.series(CONDITION)
    settings = summaries.condition_settings
    parts = {"fits": [fits], "estimates": [estimates]}
    combined = summaries.combined_record
    jobs = [
        (generate_block, [data], [data.manifest(block)]),
        (fit_block, [series], [series.manifest(block)]),
        (collect_condition, [[series], [1, 2], settings], [fits, estimates]),
        (summarise_condition, [data, fits, estimates, settings], [measures, record]),
        (combine, [plan.output, parts, summaries.combined_settings], [combined]),
        (
            write_tables,
            [plan.output, [measures], combined, summaries.table_settings],
            [summaries.table_record],
        ),
    ]
    is_outdated = False
    for run_job, arguments, outputs in jobs:
        is_outdated |= not all(path.exists() for path in outputs)
        is_outdated |= force and run_job is summarise_condition
        if is_outdated:
            for path in outputs:
                path.unlink(missing_ok=True)
            run_job(*arguments, *outputs)


def list_faults(plan):
    return list(verify(plan.output, list_needed_files(plan)))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return tabulate_in_process(study(**CONFIG, output=str(tmp_path_factory.mktemp("study")))).output


@pytest.fixture
def plan(original, tmp_path):
    return study(**CONFIG, output=str(shutil.copytree(original, tmp_path / "results")))


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("pattern", FILE_PATTERNS)
def test_damage_is_repaired_by_a_run_or_named_by_verify(original, plan, pattern, damage):
    (path,) = plan.output.glob(pattern)
    DAMAGES[damage](path)
    damaged_content = path.read_bytes() if path.exists() else None
    intact_replications = snapshot(plan.output, "data/*/*", "fits/*/*/*")
    intact_replications.pop(path, None)
    try:
        run_in_process(plan, force=True)
        error = ""
    except StorageError as raised:
        error = str(raised)

    faults = list_faults(plan)
    assert all(str(path) in fault and "\n" not in fault for fault in faults)
    if error:
        assert str(path) in error
        assert faults
    if faults:
        run_in_process(plan)
        assert not list_faults(plan)
    assert intact_replications.items() <= snapshot(plan.output).items()
    if path.suffix == ".csv" and damaged_content is not None:
        backup = path.with_suffix(".aside1.csv")
        assert backup.read_bytes() == damaged_content
        backup.unlink()
    assert results(plan.output) == results(original)


WRONG_JSON = {
    "list": lambda record: "[1, 2]",
    "null": lambda record: "null",
    "deep": lambda record: "[" * 100_000 + "]" * 100_000,
    "no keys": lambda record: "{}",
}
WRONG_JSON |= {
    f"{key}={value}": lambda record, change={key: value}: json.dumps(record | change)
    for key in ("format", "settings", "versions", "made_by", "files", "checksums")
    for value in ("x", [1], {}, {"1": 1}, {"1": "../../mine.csv"})
}


@pytest.mark.parametrize("pattern", ["manifests/*/uls/*.json", "tables/settings.*.json"])
def test_a_malformed_manifest_or_record_is_one_line_and_costs_no_file(plan, pattern):
    (path,) = plan.output.glob(pattern)
    text = path.read_text()
    record = json.loads(text)
    ledger = plan.output / ".written/tables.settings.json"
    ledger_text = ledger.read_text()
    before = snapshot(plan.output, "fits/*/*/*", "tables/*.csv")
    for name, make_text in WRONG_JSON.items():
        key, _, _ = name.partition("=")
        if key in ("files", "checksums") and key not in record:
            continue
        path.write_text(make_text(record))
        ledger.write_text(ledger_text)
        Resumption(plan).check()
        (fault,) = list_faults(plan)
        assert re.fullmatch(rf"{re.escape(str(path))} .{{,300}}", fault), name
        assert not path.exists()
    assert snapshot(plan.output, "fits/*/*/*", "tables/*.csv") == before


def test_verify_names_a_foreign_file_that_stops_a_run_and_leaves_it(plan):
    (plan.output / "report.html").write_text("mine")
    with pytest.raises(StorageError, match=r"report\.html, which the study did not write"):
        run_in_process(plan)
    (plan.output / "figure.png").write_text("mine")  # a name that only its job knows

    def publish_figure():
        with publishing(
            plan.output, plan.output / f"reported/settings.{digest({})}.json", {}
        ) as files:
            files.write(plan.output / "figure.png", "the study's")

    with pytest.raises(StorageError, match=r"figure\.png, which the study did not write"):
        publish_figure()
    faults = list_faults(plan)
    for name, fault in zip(["report.html", "figure.png"], faults, strict=True):
        assert re.search(f"{name} is not recorded as the study's.* Move it away", fault)
        assert (plan.output / name).read_text() == "mine"
        (plan.output / name).unlink()
    publish_figure()
    assert not list_faults(plan)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(ROOT / "tests/stored/format-1.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory / "results"


def test_the_released_versions_files_are_sound(released):
    assert not list(verify(released))


@pytest.mark.parametrize("damage", ["truncate", "edit", "empty"])
@pytest.mark.parametrize(
    ("pattern", "read_file", "write_file"),
    [
        ("pisa/answers.*", read_responses, write_responses),
        ("pisa/draw-1/fits.*", read_fits, write_fits),
        ("pisa/whole-f2_c3_logit/fits.*", read_fits, write_fits),
    ],
)
def test_a_damaged_pisa_file_is_refused_and_named(
    released, tmp_path, pattern, read_file, write_file, damage
):
    (source,) = released.glob(pattern)
    path = tmp_path / source.relative_to(released)
    write_file(path, read_file(source))
    pd.testing.assert_frame_equal(read_file(path), read_file(source))
    DAMAGES[damage](path)
    with pytest.raises(DamageError, match=path.name):
        read_file(path)
    (fault,) = verify(tmp_path)
    assert str(path) in fault
    assert not path.exists()


def test_the_command_that_a_stopped_run_prints_repairs_the_study(original, tmp_path):
    output = shutil.copytree(original, tmp_path / "Ann's #1")
    with_config(tmp_path, CONFIG | {"output": output.name})
    damaged = [output / f"conditions/{CONDITION}.csv", output / "fits.parquet"]
    edit_content(damaged[0])
    DAMAGES["truncate"](damaged[1])
    rules = ["summarise", "combine"]
    printed = run(tmp_path, "tables", "--keep-going", "--forcerun", *rules, succeeds=False)
    (remedy,) = set(re.findall(r"`aqcfa (verify .*)`", printed))
    verified = command(tmp_path, *shlex.split(remedy))
    assert all(f"{path.name} has changed" in verified for path in damaged)
    run(tmp_path, "tables")
    assert results(output) == results(original)
