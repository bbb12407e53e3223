"""The columns of the study's Parquet files. docs/outputs.md says what each means."""

import re
from collections.abc import Iterable
from functools import cache

import pyarrow as pa

from aqcfa.study.design.factors import DESIGN_FACTORS

_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()

FAILED = "failed"  # the status of a user's function that raised, crashed or timed out
# In a replication's file, these begin the names of a user's further measures and parameter columns.
MEASURE_PREFIX = "measures."
PARAMETER_PREFIX = "parameters."
IMPORTED_MODULES = "imported_modules"  # in that file only: a user's modules' digests, as JSON
OF_THE_TEST = ("chisq", "df", "pvalue", "rmsea", "cfi", "tli", "srmr")
OF_THE_SCORES = ("score_correlation", "score_rmse", "score_coverage")

KEY_COLUMNS = {
    "condition": _TEXT,
    **{f.name: {int: _WHOLE, float: _REAL, str: _TEXT}[f.kind] for f in DESIGN_FACTORS},
    "estimator": _TEXT,
    "link": _TEXT,
    "quadrature": _WHOLE,
}
_WHICH_FIT = {"replication": _WHOLE, "status": _TEXT}
_OF_A_FIT = {
    "iterations": _WHOLE,
    **dict.fromkeys(["loglik", "aic", "bic", "rmse", "rmse_unit"], _REAL),
    "empty_categories": _WHOLE,
    "seconds": _REAL,
    "message": _TEXT,
}
_OF_A_PARAMETER = {
    **dict.fromkeys(["lhs", "op", "rhs"], _TEXT),
    "free": pa.bool_(),
    **dict.fromkeys(["est", "se", "std", "std_se", "std_unit", "true", "true_std"], _REAL),
}

# A replication's file has these only if its fit does.
_FURTHER_OF_A_FIT = dict.fromkeys(
    [*OF_THE_TEST, "chisq_diff", "df_diff", "pvalue_diff", *OF_THE_SCORES], _REAL
) | {"chosen_link": _TEXT}
_FURTHER_OF_A_PARAMETER = {"group": _TEXT}
_BUILT_IN_COLUMNS = {
    *(KEY_COLUMNS | _WHICH_FIT | _OF_A_FIT | _FURTHER_OF_A_FIT),
    *(_OF_A_PARAMETER | _FURTHER_OF_A_PARAMETER),
}


@cache
def one_fit_schema(names: frozenset[str]) -> pa.Schema:
    further = (_FURTHER_OF_A_FIT | _FURTHER_OF_A_PARAMETER | {IMPORTED_MODULES: _TEXT}).items()
    used = {name: kind for name, kind in further if name in names}
    return pa.schema(_WHICH_FIT | _OF_A_FIT | _OF_A_PARAMETER | used)


def collected_schemas(keys: list[str]) -> tuple[pa.Schema, pa.Schema]:
    """Return the columns of the fits and of the estimates of a study with these keys."""
    which = {key: KEY_COLUMNS[key] for key in keys} | _WHICH_FIT
    of_fits = which | _OF_A_FIT | _FURTHER_OF_A_FIT
    return pa.schema(of_fits), pa.schema(which | _OF_A_PARAMETER | _FURTHER_OF_A_PARAMETER)


def name_user_columns(stored_names: Iterable[str], prefix: str) -> dict[str, str]:
    """Map a replication's columns with this prefix to their names in the collected files.

    Each has the user's own name, with `user_` in front if a built-in column has that name.
    """
    names = [name.removeprefix(prefix) for name in stored_names if name.startswith(prefix)]
    collected_names = {}
    for name in names:
        # A name that is `user_` and a reserved one is prefixed too, so that no two collide.
        is_reserved = re.sub("^(user_)+", "", name) in _BUILT_IN_COLUMNS
        collected_names[prefix + name] = f"user_{name}" if is_reserved else name
    return collected_names


def list_user_columns(schema: pa.Schema) -> list[str]:
    """Return the columns of collected fits or estimates that users' functions added."""
    return [name for name in schema.names if name not in _BUILT_IN_COLUMNS]


def merge_schemas(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Return the union of the columns. One that is text in some schemas and not all is text."""
    types: dict[str, pa.DataType] = {}
    for field in (field for schema in schemas for field in schema):
        if types.setdefault(field.name, field.type) != field.type:
            types[field.name] = _TEXT
    return pa.schema(types)
