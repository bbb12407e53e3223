"""Select the rows to fit by their group, covariates and design, and attach these to a sample."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aqcfa.data.cells import format_label, parse_cell
from aqcfa.data.columns import Column
from aqcfa.data.continuous import ContinuousSample, weighted_covariances
from aqcfa.data.declarations import Declaration
from aqcfa.data.design import Array, Design, Indices
from aqcfa.data.encoders import CategoryEncoder, Encoder
from aqcfa.data.findings import Findings
from aqcfa.data.people import People
from aqcfa.data.responses import Responses
from aqcfa.data.roles import WEIGHT_RULE, RoleEncoder
from aqcfa.errors import suggestion
from aqcfa.kernels.layout import MISSING

Mask = NDArray[np.bool_]

MAX_LEVELS = 50  # of a categorical covariate
MIN_CLUSTERS = 5  # in each group; benchmarks/few_clusters.py measures the coverage
_MAX_RANGE = 1e30  # of a covariate, whose powers must stay finite
_MAX_MISTYPED_ROWS = 9


class Roles(NamedTuple):
    """The columns that a fit uses beside its items."""

    group: str | None = None
    group_labels: Sequence[Any] = ()  # of the groups to keep, in order; or none for all
    covariates: Sequence[str] = ()
    design: Mapping[str, str] = {}  # by option (weights, cluster, strata): its column

    @property
    def columns(self) -> list[str]:
        names = [self.group, *self.covariates, *self.design.values()]
        return list(dict.fromkeys(name for name in names if name is not None))


class AuxiliaryColumns:
    """The encoded group, covariates and design. Select the rows, and then attach them."""

    def __init__(
        self,
        columns: Mapping[str, Column],
        roles: Roles,
        missing: Declaration,
        levels: Declaration,
        findings: Findings,
    ) -> None:
        self._columns = columns
        self._roles = roles
        self._findings = findings
        row_count = len(columns[roles.columns[0]].rows)
        self._usable = np.ones(row_count, np.bool_)
        self._excluded: dict[str, Indices] = {}
        encoding = RoleEncoder(missing, findings)

        self._groups = np.zeros(row_count, np.intp)
        self._group_encoder: CategoryEncoder | None = None
        if roles.group is not None and (
            encoded := encoding.encode_group(columns[roles.group], roles.group_labels)
        ):
            self._group_encoder, self._groups, values = encoded
            self._exclude(f"no {roles.group}", np.isnan(values))
            self._exclude("a group that group_label leaves out", self._groups == MISSING)
        self._labels = self._group_encoder.categories if self._group_encoder else ()

        self._covariate_encoders: dict[str, Encoder] = {}
        self._covariates: dict[str, Array] = {}
        for name in roles.covariates:
            encoder, values = encoding.encode_covariate(columns[name], levels.named.get(name, []))
            self._covariate_encoders[name] = encoder
            self._covariates[name] = values
            self._exclude(f"no {name}", np.isnan(values))

        self._design: Design | None = None
        self._design_values: dict[str, Array] = {}
        for option, name in roles.design.items():
            encode = encoding.encode_weights if option == "weights" else encoding.encode_identifiers
            self._design_values[option] = encode(columns[name])
        if "weights" in roles.design:
            self._exclude("a weight of 0", self._design_values["weights"] == 0)

    def _exclude(self, cause: str, rows: Mask) -> None:
        if (rows := rows & self._usable).any():
            self._excluded[cause] = np.flatnonzero(rows)
            self._usable &= ~rows

    def select_rows(self, responses: Array, is_listwise: bool) -> Mask:
        """Say which rows to fit, and check the groups, the design and the covariates in them.

        Args:
            responses: [row, item], with NaN for a missing one.
            is_listwise: Keep complete rows only. An item that a group was not given does not count.
        """
        answered = ~np.isnan(responses) & self._usable[:, None]
        kept = np.asarray(answered.any(axis=1))
        group_count = len(self._labels) or 1
        if is_listwise and not answered.all():
            given = np.zeros((group_count, responses.shape[1]), np.bool_)
            np.logical_or.at(given, self._groups[kept], answered[kept])
            kept &= (answered == given[self._groups]).all(axis=1)
        sizes = np.bincount(self._groups[kept], minlength=group_count)
        if not sizes.all():
            if not self._findings.failed_columns:
                which = f"of group {self._labels[sizes.argmin()]} " if self._labels else ""
                needs = ["complete responses" if is_listwise else "responses", *self._roles.columns]
                self._findings.add_problem(f"No row {which}has {' and '.join(needs)} to fit.")
            return kept
        self._check_group_sizes(sizes.tolist(), kept)
        if self._roles.design and self._check_design_rows(kept):
            self._design = Design.build(self._roles.design, self._design_values, kept)
            self._check_cluster_counts(self._design, kept)
        for name in self._roles.covariates:
            if name not in self._findings.failed_columns:
                self._fit_covariate_levels(name, kept)
        return kept

    def split_by_group(self, responses: Array) -> tuple[Array, ...]:
        """Return each group's rows of [row, item], but for those that another column excludes."""
        groups = range(len(self._labels) or 1)
        return tuple(responses[self._usable & (self._groups == group)] for group in groups)

    def _check_group_sizes(self, sizes: list[int], kept: Mask) -> None:
        """Report a group of one row, or of a few rows whose label is nearly a larger group's."""
        size_per_label = dict(zip(self._labels, sizes, strict=False))
        larger = [label for label, size in size_per_label.items() if size > _MAX_MISTYPED_ROWS]
        for group, (label, size) in enumerate(size_per_label.items()):
            is_mistyped = (
                size <= _MAX_MISTYPED_ROWS
                and not self._roles.group_labels
                and isinstance(parse_cell(label), str)
                and get_close_matches(label, larger, cutoff=0.9)
            )
            if size == 1 or is_mistyped:
                row = (kept & (self._groups == group)).argmax() + 1
                self._findings.add_problem(
                    f"The group {label!r} of {self._roles.group} has only {size} row(s) to fit, "
                    f"the first in data row {row}.{suggestion(label, larger)}",
                    "Correct such a label, or list the groups to fit in --group-label.",
                    failed_column=str(self._roles.group),
                )

    def _check_design_rows(self, kept: Mask) -> bool:
        """Say whether each row to fit has its weight, cluster and stratum, and report if not."""
        is_complete = True
        for option, values in self._design_values.items():
            column = self._columns[self._roles.design[option]]
            invalid = kept & ~(np.isfinite(values) & (values >= 0))
            if not invalid.any():
                continue
            is_complete = False
            if column.name in self._findings.failed_columns | self._findings.suspects.keys():
                continue
            row = invalid.argmax()
            index = column.cell_indices[row]
            text = "" if index < 0 else format_label(column.cells[index])
            others = f" and {invalid.sum() - 1} more" if invalid.sum() > 1 else ""
            self._findings.add_problem(
                f"{column.name} is {text or 'blank'} in data row {row + 1}{others}.",
                WEIGHT_RULE if option == "weights" else f"Every row needs its {option}.",
            )
        return is_complete

    def _check_cluster_counts(self, design: Design, kept: Mask) -> None:
        if (design.stratum_sizes < 2).all():
            self._findings.add_problem(
                "Standard errors need two clusters or more, in one stratum if there are strata."
            )
        elif "cluster" in design.columns and self._roles.group not in self._findings.failed_columns:
            counts = design.count_units(self._groups[kept])
            scope = " in each group. Merge such a group, or leave it out" if self._labels else ""
            for group in np.flatnonzero(counts < MIN_CLUSTERS):
                subject = f"The group {self._labels[group]}" if self._labels else "The sample"
                self._findings.add_problem(
                    f"{subject} lies in {counts[group]} cluster(s) of {design.columns['cluster']}.",
                    "Standard errors come from the variation between clusters, and need at least "
                    f"{MIN_CLUSTERS}{scope}.",
                )

    def _fit_covariate_levels(self, name: str, kept: Mask) -> None:
        """Keep the categories that occur in the rows to fit, and check the covariate in them."""
        encoder = self._covariate_encoders[name]
        values, level_per_row = np.unique(self._covariates[name][kept], return_inverse=True)
        levels = list(map(format_label, values.tolist())) if len(values) <= 2 else []
        if isinstance(encoder, CategoryEncoder):
            levels = [encoder.categories[int(index)] for index in values]
            self._covariate_encoders[name] = encoder.select_categories(levels)
            self._covariates[name][kept] = level_per_row
        if len(levels) == 1:
            self._findings.add_problem(f"The covariate {name} is always {levels[0]}.")
        elif len(levels) > MAX_LEVELS:
            self._findings.add_problem(
                f"The covariate {name} has {len(levels)} levels; the limit is {MAX_LEVELS}."
            )
        elif not 1 / _MAX_RANGE < np.ptp(values / 2) < _MAX_RANGE:
            self._findings.add_problem(
                f"The covariate {name} runs from {values[0]:.3g} to {values[-1]:.3g}. Give it in "
                "units in which its range is nearer 1."
            )
        elif levels and self._design and "cluster" in self._design.columns:
            for level in np.flatnonzero(self._design.count_units(level_per_row) < 2):
                self._findings.add_problem(
                    f"The covariate {name} is {levels[level]} in one cluster only.",
                    "Such a level's effect is confounded with its cluster's, and has no standard "
                    "error. Merge the level with another.",
                )

    def _build_people(self, dropped_rows: Indices) -> People:
        rows = np.delete(np.arange(len(self._usable)), dropped_rows)
        return People(
            rows,
            self._groups[rows],
            self._group_encoder,
            self._covariate_encoders,
            self._design,
            self._excluded,
        )

    def attach_to_scores(self, sample: ContinuousSample) -> ContinuousSample:
        """Add the groups and the design to the scores of the selected rows."""
        assert sample.rows is not None
        people = self._build_people(sample.dropped_rows)
        weights = self._design.weights if self._design else np.ones(sample.n)
        unbiased = weighted_covariances(sample.rows, weights)
        return replace(sample, people=people, weights=weights, unbiased=unbiased)

    def attach_to_responses(self, sample: Responses) -> Responses:
        """Add the groups, the design and the covariates, splitting the patterns by them."""
        people = self._build_people(sample.dropped_rows)
        rows = people.rows
        weights = self._design.weights if self._design else None
        regressors = [
            regressor
            for name, encoder in self._covariate_encoders.items()
            for regressor in encoder.build_regressors(self._covariates[name][rows])
        ]
        keys = [people.groups, sample.row_patterns[rows], *regressors]
        order = np.lexsort(keys[::-1])
        is_new = np.append(True, np.any([np.diff(key[order]) for key in keys], axis=0))
        first = order[is_new]
        row_patterns = sample.row_patterns.copy()
        row_patterns[rows[order]] = is_new.cumsum() - 1
        return replace(
            sample,
            patterns=sample.patterns[keys[1][first]],
            counts=np.asarray(np.bincount(row_patterns[rows], weights), np.float64),
            row_patterns=row_patterns,
            covariates=np.column_stack(regressors)[first] if regressors else None,
            people=people,
        )
