"""Collect the fits of each condition, and then those of the whole study."""

import json
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from aqcfa.errors import StorageError
from aqcfa.study.design.conditions import METHOD_KEYS
from aqcfa.study.simulation.admissibility import check_admissibility
from aqcfa.study.storage.blocks import read_checked, trusted_software
from aqcfa.study.storage.files import (
    parquet_writer,
    read_metadata,
    read_parts,
    reading,
    remove_superseded,
    replacing,
)
from aqcfa.study.storage.provenance import Settings
from aqcfa.study.storage.publishing import publishing
from aqcfa.study.storage.schemas import (
    IMPORTED_MODULES,
    KEY_COLUMNS,
    MEASURE_PREFIX,
    PARAMETER_PREFIX,
    collected_schemas,
    merge_schemas,
    name_user_columns,
)
from aqcfa.study.storage.series import FitSeries
from aqcfa.study.storage.summaries import whole_file

logger = logging.getLogger(__name__)

_FITS_AT_A_TIME = 100

ModuleDigests = dict[str, dict[str, str]]  # by method, and then by module


def collect_condition(
    methods: Sequence[FitSeries],
    replications: Sequence[int],
    settings: Settings,
    fits: Path,
    estimates: Path,
    by_any_software: bool = False,
) -> None:
    """Gather these replications of each series, having checked that each belongs there."""
    keys = ["condition", *settings["design_factors"], *METHOD_KEYS]
    of_fits, of_estimates = collected_schemas(keys)
    user_schema, module_digests = _scan_user_fits(methods, replications)
    measure_names = name_user_columns(user_schema.names, MEASURE_PREFIX)
    parameter_names = name_user_columns(user_schema.names, PARAMETER_PREFIX)
    of_fits = _append_user_fields(of_fits, user_schema, measure_names)
    of_estimates = _append_user_fields(of_estimates, user_schema, parameter_names)
    outcomes = []
    made_by = Counter[str]()
    with replacing(estimates) as partial, parquet_writer(partial, of_estimates, settings) as writer:
        for series in methods:
            trusted = None if by_any_software else trusted_software(series)
            values = series.condition.keys | series.method.keys
            for start in range(0, len(replications), _FITS_AT_A_TIME):
                numbers = replications[start : start + _FITS_AT_A_TIME]
                read = [read_checked(series, number, trusted) for number in numbers]
                tables = [table for table, _ in read]
                made_by.update(software for _, software in read)
                if series.method.function:
                    # Earlier versions stored a user's fits without the admissibility check.
                    model = series.condition.fitted
                    tables = [
                        _with_columns(check_admissibility(table, model), user_schema)
                        for table in tables
                    ]
                rows = pa.concat_tables(tables, promote_options="default").combine_chunks()
                for key in keys:
                    repeated = pa.repeat(pa.scalar(values[key], KEY_COLUMNS[key]), len(rows))
                    rows = rows.append_column(key, repeated)
                writer.write_table(_with_columns(rows, of_estimates, parameter_names))
                first_rows = list(accumulate(map(len, tables[:-1]), initial=0))
                outcomes.append(_with_columns(rows.take(first_rows), of_fits, measure_names))
            logger.info("%d fits from %s", len(replications), series.folder)
    with (
        replacing(fits) as partial,
        parquet_writer(
            partial, of_fits, settings, made_by=made_by, modules=module_digests
        ) as writer,
    ):
        writer.write_table(pa.concat_tables(outcomes).combine_chunks())
    remove_superseded(fits)
    remove_superseded(estimates)


def _scan_user_fits(
    methods: Sequence[FitSeries], replications: Sequence[int]
) -> tuple[pa.Schema, ModuleDigests]:
    """Return all the columns that the fits by users' functions have, and their modules' digests."""
    schemas = []
    module_digests: ModuleDigests = {}
    for series in (series for series in methods if series.method.function):
        for number in replications:
            table, _ = read_checked(series, number, trusted=None)
            if table.schema not in schemas:
                schemas.append(table.schema)
            add_module_digests(module_digests, table, series.file(number))
    return merge_schemas(schemas), module_digests


def add_module_digests(merged: ModuleDigests, fit: pa.Table, path: Path) -> None:
    """Add those of the fit in `path`, if it has any. Raise StorageError if one conflicts."""
    if IMPORTED_MODULES in fit.column_names:
        digests = {path.parent.name: json.loads(fit[IMPORTED_MODULES][0].as_py())}
        _merge_module_digests(merged, digests, path)


def _merge_module_digests(merged: ModuleDigests, digests: ModuleDigests, origin: object) -> None:
    """Add `digests` to `merged`, unless that would pool fits by two versions of one module."""
    for method, digest_per_module in digests.items():
        for module, digest in digest_per_module.items():
            if merged.setdefault(method, {}).setdefault(module, digest) != digest:
                raise StorageError(
                    f"The fits by {method} come from two versions of the module {module}: {origin} "
                    "has another than the fits before it. They are not pooled. To redo the fits "
                    "with the present version, run the study with --forcerun fit."
                )


def _append_user_fields(
    schema: pa.Schema, user_schema: pa.Schema, collected_names: Mapping[str, str]
) -> pa.Schema:
    fields = [user_schema.field(old).with_name(new) for old, new in collected_names.items()]
    return pa.schema([*schema, *fields])


def _with_columns(
    rows: pa.Table, schema: pa.Schema, collected_names: Mapping[str, str] | None = None
) -> pa.Table:
    """Rename columns by `collected_names`, and cast to `schema`. An absent column is null."""
    names = [(collected_names or {}).get(name, name) for name in rows.column_names]
    columns = dict(zip(names, rows.columns, strict=True))
    arrays = [columns[f.name] if f.name in columns else pa.nulls(len(rows), f.type) for f in schema]
    return pa.Table.from_arrays(arrays, schema=schema)


def _read_schema(path: Path) -> pa.Schema:
    with reading(path):
        return pq.read_schema(path)


def combine(
    output: Path, parts: Mapping[str, Sequence[Path]], settings: Settings, record: Path
) -> None:
    """Join the conditions' fits, and their estimates. Each row group stays within one condition."""
    made_by = Counter[str]()
    module_digests: ModuleDigests = {}
    for part in parts["fits"]:
        with reading(part):
            metadata = read_metadata(part)
            made_by.update(metadata["made_by"])
            _merge_module_digests(module_digests, metadata["modules"], part.parent.name)
    with publishing(output, record, settings, made_by=made_by) as files:
        for kind, paths in parts.items():
            schema = merge_schemas(map(_read_schema, paths))
            with (
                files.stage(whole_file(output, kind)) as partial,
                parquet_writer(partial, schema, settings, made_by=made_by) as writer,
            ):
                for path in paths:
                    for rows in read_parts(path):
                        writer.write_table(_with_columns(rows, schema))
            logger.info("The %s of %d conditions", kind, len(paths))
