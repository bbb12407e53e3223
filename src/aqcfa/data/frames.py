"""Validate a table in one stage, and turn it into responses or scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqcfa.data.auxiliary import AuxiliaryColumns, Roles
from aqcfa.data.columns import extract_columns
from aqcfa.data.continuous import ContinuousSample, complete_rows, score_categories
from aqcfa.data.declarations import Declaration, Declared, named_items, parse_codes, sort_codes
from aqcfa.data.findings import Findings
from aqcfa.data.items import ItemBlock
from aqcfa.data.origin import origin_of
from aqcfa.data.responses import Responses, code_tally
from aqcfa.errors import DataError

_NO_ROLES = Roles()


def responses_from_frame(
    frame: pd.DataFrame,
    items: Sequence[str],
    missing: Declared = None,
    levels: Declared = None,
    reverse: Declared = None,
    listwise: bool = False,
    roles: Roles = _NO_ROLES,
) -> Responses:
    """Return the ordinal responses to `items`, with the group, covariates and design of `roles`.

    Raises:
        DataError: It lists every problem that validation found.
    """
    reversed_items = named_items(reverse, items, "reverse")
    table = _EncodedTable(frame, items, roles, missing, levels)
    values = table.items.values
    if listwise or roles.columns:
        kept = table.select_rows(listwise)
        if not (kept.any() or table.findings):
            raise DataError(
                f"None of the {len(kept)} rows is complete, as listwise deletion needs."
            )
        values[~kept] = np.nan
    tallied = table.items.tally_ordinal()
    table.items.check_ratings(tallied)
    responses = code_tally(items, tallied, table.items.scales)
    if table.findings:
        # On its own a constant item is the estimator's finding, which a study records as a status.
        for item, categories in zip(items, responses.categories, strict=True):
            if len(categories) < 2 and item not in table.findings.failed_columns:
                problem = f"{item} has {len(categories)} distinct response(s) in the rows to fit."
                table.findings.add_problem(problem, "An item needs at least two.")
        raise table.build_error()
    responses = replace(
        responses.reverse(reversed_items),
        row_labels=frame.index,
        origin=origin_of(frame),
        encoders=dict(zip(items, table.items.encoders, strict=True)),
        before_deletion=table.before_deletion,
    )
    return table.auxiliary.attach_to_responses(responses) if table.auxiliary else responses


def continuous_from_frame(
    frame: pd.DataFrame,
    items: Sequence[str],
    missing: Declared = None,
    levels: Declared = None,
    reverse: Declared = None,
    roles: Roles = _NO_ROLES,
) -> ContinuousSample:
    """As `responses_from_frame`, but take numbers as they are, and score categories by order."""
    reversed_items = named_items(reverse, items, "reverse")
    table = _EncodedTable(frame, items, roles, missing, levels)
    values = table.items.values
    table.items.check_scores()
    kept = table.select_rows(is_listwise=True)
    if table.findings:
        raise table.build_error()
    for j, scale in enumerate(table.items.scales):
        if scale is not None:
            values[:, j] = score_categories(values[:, j], scale)
    for item in set(reversed_items):
        values[:, items.index(item)] *= -1
    scores = replace(
        complete_rows(items, values, kept),
        row_labels=frame.index,
        reversed_items=tuple(item for item in items if item in reversed_items),
        origin=origin_of(frame),
        encoders=dict(zip(items, table.items.encoders, strict=True)),
        before_deletion=table.before_deletion,
    )
    return table.auxiliary.attach_to_scores(scores) if table.auxiliary else scores


class _EncodedTable:
    """Every column's encoder and values, and what has been found wrong with them so far."""

    def __init__(
        self,
        frame: pd.DataFrame,
        items: Sequence[str],
        roles: Roles,
        missing: Declared,
        levels: Declared,
    ) -> None:
        self._item_names = items
        self._roles = roles
        self._missing = Declaration.parse(missing, [*items, *roles.columns], "missing")
        declared_levels = Declaration.parse(levels, [*items, *roles.covariates], "levels")
        columns = extract_columns(frame, items, roles.columns)
        self.findings = Findings()
        item_columns = [columns[item] for item in items]
        self.items = ItemBlock(item_columns, self._missing, declared_levels, self.findings)
        self.before_deletion: tuple[NDArray[np.float64], ...] = ()
        self.auxiliary = None
        if roles.columns:
            self.auxiliary = AuxiliaryColumns(
                columns, roles, self._missing, declared_levels, self.findings
            )

    def select_rows(self, is_listwise: bool) -> NDArray[np.bool_]:
        """Say which rows to fit, and copy the responses if listwise deletion drops any."""
        values = self.items.values
        absent = np.isnan(values)
        if self.auxiliary:
            kept = self.auxiliary.select_rows(values, is_listwise)
        else:
            kept = np.asarray(~absent.any(axis=1))
        if is_listwise and not absent[~kept].all():
            parts = self.auxiliary.split_by_group(values) if self.auxiliary else (values.copy(),)
            answered = sum(np.count_nonzero(~np.isnan(part).all(axis=1)) for part in parts)
            self.before_deletion = parts if answered > kept.sum() else ()
        return kept

    def build_error(self) -> DataError:
        """Return the findings, with the options that would settle the suspected missing codes."""
        suspects = self.findings.suspects
        items = [item for item in self._item_names if item in suspects]
        others = [name for name in self._roles.columns if name in suspects]
        design = [name for name in others if name in self._roles.design.values()]
        item_codes = [code for item in items for code in suspects[item]]
        missing = self._missing
        if not self.items.has_any_response(parse_codes(item_codes)):
            missing = missing._replace(default=[*missing.default, *sort_codes(item_codes)])
            items = [item for item in items if item in missing.named]
        named = {item: [*self._missing.get_list(item), *suspects[item]] for item in items}
        for name in others:
            if name not in design:
                named[name] = [*missing.named.get(name, []), *suspects[name]]
        advice = []
        if suspects.keys() - design:
            option = missing.advise_option(named)
            advice.append(f"If they mean no response, declare them as missing ({option}).")
        if design:
            advice.append(f"A row that is fitted cannot lack {' or '.join(design)}: correct it.")
        if item_codes and not self.items.distant_items:
            advice.append("If they are responses, list the whole scale in --levels.")
        # Continuous scores have no scale to list.
        if accepted := [*self.items.distant_items, *others]:
            option = self._missing.advise_acceptance(accepted, self._item_names)
            advice.append(f"If they are valid, say that there are no further codes ({option}).")
        return self.findings.build_error(" ".join(advice))
