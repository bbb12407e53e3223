"""Encode new respondents' rows with a fit's encoders."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from aqcfa.data.cells import Value, parse_cell
from aqcfa.data.columns import Column, extract_columns
from aqcfa.data.continuous import ContinuousSample, score_categories
from aqcfa.data.declarations import Declaration, Declared, as_list, parse_codes
from aqcfa.data.encoders import CategoryEncoder, Encoder
from aqcfa.data.files import read_columns
from aqcfa.data.findings import Findings
from aqcfa.data.missing_codes import LABELLED, find_nonresponses
from aqcfa.data.responses import Responses
from aqcfa.errors import DataError
from aqcfa.estimation.solution import Sample
from aqcfa.inference.calibration import Calibration
from aqcfa.inference.factor_scores import Cases
from aqcfa.inference.group_views import View
from aqcfa.kernels.layout import MISSING
from aqcfa.model.table import Array, Model

Data: TypeAlias = pd.DataFrame | str | PathLike[str]

_DOUBTFUL = "Some values are likely missing codes, which the fit never saw in their columns"
_UNSEEN = "The fit never saw such a cell. Recode it, or declare it in --missing, as COLUMN=CODE."


def new_cases(
    calibration: Calibration,
    data: Data,
    *,
    missing: Declared = None,
    encoding: str | None = None,
    names: Declared = None,
) -> Cases:
    """Read and encode the rows to score. `missing` adds to the fit's codes."""
    if isinstance(data, str | PathLike):
        header = list(map(str, as_list(names)))
        data = read_columns(Path(data), calibration.columns, encoding, header)
    elif not isinstance(data, pd.DataFrame):
        raise DataError(f"The data must be a DataFrame or a path, not {type(data).__name__}.")
    elif encoding or names:
        raise DataError("encoding and names say how to read a file, and the data are a DataFrame.")
    responses, regressors, membership = _NewTable(calibration, data, missing).encode()
    items = [item.name for item in calibration.items]
    groups = []
    for g, group in enumerate(calibration.groups):
        given = ~np.isnan(responses[:, list(map(items.index, group.items))])
        usable = given.all(axis=1) if calibration.metric == "covariances" else given.any(axis=1)
        rows = np.flatnonzero(usable & (membership == g) & ~np.isnan(regressors).any(axis=1))
        if len(rows):
            model = calibration.model_of(group)
            sample = _build_sample(calibration, model, responses[rows], regressors[rows])
            view = View(group.label, model, np.empty(0), np.empty(0, np.intp), sample)
            groups.append((view, rows))
    return Cases(tuple(calibration.factors), groups, len(data), data.index)


class _NewTable:
    def __init__(self, calibration: Calibration, frame: pd.DataFrame, missing: Declared) -> None:
        self._calibration = calibration
        self._row_count = len(frame)
        self._items = [item.name for item in calibration.items]
        self._columns = extract_columns(frame, self._items, calibration.columns[len(self._items) :])
        self._missing = Declaration.parse(missing, calibration.columns, "missing")
        self._findings = Findings()

    def encode(self) -> tuple[Array, Array, Array]:
        """Return the responses [row, item], the regressors [row, regressor] and the groups [row].

        A response is the index of its category, or under ml its score. NaN is missing.
        """
        calibration = self._calibration
        responses = []
        new_item_codes: set[Value] = set()
        for item in calibration.items:
            values = self._encode_column(item.name, item.build_encoder(), item.doubtful)
            if calibration.metric == "covariances":
                values = score_categories(values, item.answers) if item.answers else values
                values = -values if item.reversed else values
            responses.append(values)
            new_item_codes |= parse_codes(self._missing.get_list(item.name)) - set(item.missing)
        regressors = []
        for covariate in calibration.covariates:
            encoder = covariate.build_encoder()
            doubtful: list[Value] = [*covariate.doubtful]
            if not covariate.levels and covariate.column not in self._missing.named:
                doubtful += new_item_codes
            values = self._encode_column(covariate.column, encoder, doubtful)
            regressors += encoder.build_regressors(values)
        groups = np.zeros(self._row_count)
        if calibration.group is not None:
            groups = self._encode_column(calibration.group, calibration.build_group_encoder(), [])
        if self._findings:
            raise self._build_error()
        regressor_matrix = np.reshape(regressors, (len(regressors), self._row_count)).T
        return np.column_stack(responses), regressor_matrix, groups

    def _list_codes(self, name: str) -> list[object]:
        is_item = name in self._items
        return self._missing.get_list(name) if is_item else self._missing.named.get(name, [])

    def _encode_column(self, name: str, encoder: Encoder, doubtful: Sequence[Value]) -> Array:
        column = self._columns[name]
        encoder = encoder.add_missing(column, parse_codes(self._list_codes(name)))
        if not (isinstance(encoder, CategoryEncoder) and encoder.is_text):
            encoder = encoder.fit_number_format(column, self._findings, name in self._items)
        is_screened = name not in self._missing.exhaustive
        if is_screened:
            suspects = _find_unseen_nonresponses(column, encoder)
            self._findings.add_suspects(LABELLED, column, suspects)
            encoder = encoder.add_missing(column, map(parse_cell, suspects))
        encoder.check_labels(column, self._findings)
        values = encoder.encode(column, self._findings, _UNSEEN)
        if is_screened:
            codes = [code for code in doubtful if not isinstance(code, str)] + [-np.inf, np.inf]
            self._findings.add_suspects(_DOUBTFUL, column, np.intersect1d(values, codes).tolist())
        return values

    def _build_error(self) -> DataError:
        suspects = self._findings.suspects
        declared = {name: [*self._list_codes(name), *codes] for name, codes in suspects.items()}
        return self._findings.build_error(
            "If they mean no response, declare them as missing "
            f"({self._missing.advise_option(declared)}). If they are valid, say that there are no "
            f"further codes ({self._missing.advise_acceptance(list(suspects), self._items)})."
        )


def _find_unseen_nonresponses(column: Column, encoder: Encoder) -> list[object]:
    """A non-response's label counts even where its code is that of a fitted category."""
    return [
        cell
        for cell in find_nonresponses(column, encoder)
        if encoder.encode_label(column.labels.get(parse_cell(cell), cell)) is None
    ]


def _build_sample(
    calibration: Calibration, model: Model, responses: Array, regressors: Array
) -> Sample:
    names = tuple(item.name for item in calibration.items)
    size = len(responses)
    if calibration.metric == "covariances":
        if not any(p.op == "~1" for p in model.parameters):
            raise DataError("Scores need the items' means, and this fit was to a matrix.")
        rows = responses[:, list(map(names.index, model.items))]
        return ContinuousSample(model.items, size, np.empty((0, 0)), rows, np.ones(size, bool))
    patterns = np.nan_to_num(responses, nan=MISSING).astype(np.int8)
    scales = tuple(tuple(item.answers) for item in calibration.items)
    pooled = Responses(names, scales, {}, patterns, np.ones(size), np.arange(size))
    thresholds = [p for p in model.parameters if p.op == "|"]
    ranks = {item: [p.rank for p in thresholds if p.lhs == item] for item in model.items}
    return replace(pooled.narrowed(ranks), covariates=regressors if model.covariates else None)
