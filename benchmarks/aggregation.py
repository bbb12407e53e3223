"""Measure the jobs that follow the fits, for the default study at 1,000 replications.

    python benchmarks/aggregation.py

One condition is really run, and copies of its fits stand in for the other 71. Each step has a
separate process, so that the peak memory is that job's. The report is Markdown.
"""

import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from time import process_time

import pyarrow as pa
from tabulate import tabulate

from aqcfa.study.design.config import default_config
from aqcfa.study.running.plan import Study
from aqcfa.study.storage.files import parquet_writer, read_metadata, read_parts
from aqcfa.study.storage.summaries import report_record

REAL = "f3_r0.4_c5_normal_n200"


def copy_under_other_keys(source, target, keys):
    target.parent.mkdir(parents=True, exist_ok=True)
    schema, made_by = next(read_parts(source)).schema, read_metadata(source).get("made_by")
    with parquet_writer(target, schema, {}, made_by=made_by) as writer:
        for rows in read_parts(source):
            for key in keys.keys() & rows.schema.names:
                column = pa.repeat(keys[key], len(rows))
                rows = rows.set_column(rows.schema.get_field_index(key), key, column)
            writer.write_table(rows)


def measured(function, *calls):
    for arguments in calls:
        resolve_name(f"aqcfa.study.{function}")(*arguments)
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return process_time(), int(peak) / 1024


def main(folder):
    study = Study(default_config() | {"replications": 1000, "output": str(folder)})
    settings = ["replications=1000", f"output={folder}", f"only={REAL}"]
    command = [Path(sys.executable).with_name("aqcfa"), "run", "--config", *settings]
    subprocess.run(command, check=True, capture_output=True)
    rows = []

    def step(title, *work):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            rows.append([title, *pool.submit(measured, *work).result()])

    plan, kinds = study.summaries, ("fits", "estimates", "measures", "settings")
    real, settings = [plan.collected(REAL, kind) for kind in kinds], plan.condition_settings
    collect = study.fit_series(REAL), range(1, 1001), settings, *real[:2]
    step("collect, one condition", "performance.aggregation:collect_condition", collect)
    summarise = study.data(REAL), *real[:2], settings, *real[2:]
    step("summarise, one condition", "performance.summary:summarise_condition", summarise)

    parts = {
        kind: [folder / f"copies/{name}/{kind}.copy.file" for name in study.conditions]
        for kind in ("fits", "estimates", "measures")
    }
    summaries = []
    for name, *paths in zip(study.conditions, *parts.values(), strict=True):
        for kind, path in zip(("fits", "estimates"), paths, strict=False):
            (source,) = folder.glob(f"collected/{REAL}/{kind}.*")
            copy_under_other_keys(source, path, study.conditions[name].keys)
        summaries.append(
            (study.data(name), *paths[:2], {}, paths[2], paths[2].with_name("r.0.json"))
        )
    (folder / f"conditions/{REAL}.csv").unlink()
    step("summarise, all 72 in one process", "performance.summary:summarise_condition", *summaries)
    measures = parts.pop("measures")
    step("combine", "performance.aggregation:combine", (folder, parts, {}, plan.combined_record))
    tables = folder, measures, plan.combined_record, plan.table_settings, plan.table_record
    step("tables", "performance.tables:write_tables", tables)
    record = report_record(folder, study.claims)
    step("report", "report.writing:write_report", (folder, study.claims, record))
    print(tabulate(rows, ["job", "CPU (s)", "MB"], "pipe", floatfmt=["", ".1f", ".0f"]))


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    with TemporaryDirectory() as name:
        main(Path(name))
