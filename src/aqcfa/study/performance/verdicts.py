"""Judge claims on observations: a row per replication and cell, a column per key and criterion."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, get_args

import numpy as np
import pandas as pd

from aqcfa.study.design.claims import Claim, Claims, Criterion, Figure, Ordering
from aqcfa.study.performance import intervals
from aqcfa.study.performance.of_fits import rate_mcse, with_wins

AGREES, DIFFERS, NOT_COVERED = "agrees", "differs", "not covered by this design"
INCONCLUSIVE, PARTLY, NOT_JUDGED = "inconclusive", "partly agrees", "not judged"
SHARES = ("converged", "best", "best_pooled")
ALL_ROWS = "aic_all_rows"  # no sample, so no Monte Carlo error


@dataclass(frozen=True)
class Finding:
    check: Figure | Ordering
    # Indexed by their keys: `value` with its `mcse`, `used` and 95% interval from `low` to `high`,
    # and `holds`, which is missing where in doubt. A figure's have a `distance` from the paper's;
    # an ordering's `value` is the lead of the higher levels, which may hold and yet be `slight`.
    cells: pd.DataFrame
    verdict: str


@dataclass(frozen=True)
class Judgement:
    number: int
    claim: Claim
    findings: list[Finding]

    @property
    def verdict(self) -> str:
        counted = {f.verdict for f in self.findings if not f.check.aside} - {NOT_JUDGED}
        return _first_of([DIFFERS, NOT_COVERED, INCONCLUSIVE, AGREES], counted)


def theme_verdict(judgements: Sequence[Judgement]) -> str:
    """Go by the claims that were decided, as each is an aspect of the same finding."""
    verdicts = {judgement.verdict for judgement in judgements}
    if {AGREES, DIFFERS} <= verdicts:
        return PARTLY
    return _first_of([DIFFERS, AGREES, INCONCLUSIVE], verdicts)


def _first_of(precedence: Sequence[str], verdicts: set[str]) -> str:
    return next((verdict for verdict in precedence if verdict in verdicts), NOT_COVERED)


def observe(fits: pd.DataFrame, design: Mapping[str, list[Any]]) -> pd.DataFrame:
    """Turn fits into observations. Links compete only where all the publication's took part."""
    converged = fits["status"] == "converged"
    observed = with_wins(fits).assign(converged=converged.astype(float))
    for name in ("rmse", "rmse_unit", "aic"):
        observed[name] = fits[name].where(converged) if name in fits else np.nan
    missing = {key for key in ("link", "quadrature") if set(design.get(key, ())) - set(fits[key])}
    if "link" in missing:
        observed["best"] = np.nan
    if missing:
        observed["best_pooled"] = np.nan
    return observed.drop(columns=["condition", "estimator", "status", "loglik"])


def within(rows: pd.DataFrame, levels: Mapping[str, list[Any]]) -> pd.DataFrame:
    for key, allowed in levels.items():
        if key in rows:
            rows = rows[rows[key].isin(allowed)]
    return rows


def judge(claims: Claims, observations: Mapping[str, pd.DataFrame]) -> list[Judgement]:
    """`observations` has any of `simulation` and `pisa`, and measures with separate rows."""
    judgements = []
    for number, claim in enumerate(claims.claims, 1):
        findings = []
        for check in claim.checks:
            rows = observations.get(check.measure, observations.get(claim.data))
            cells, verdict = pd.DataFrame(), NOT_COVERED
            if rows is not None:
                cells, verdict = _examine(check, rows, claims)
            # Such a figure depends on the sample that the publication happened to draw.
            if claim.data == "pisa" and isinstance(check, Figure):
                verdict = NOT_JUDGED
            findings.append(Finding(check, cells, verdict))
        judgements.append(Judgement(number, claim, findings))
    return judgements


def _examine(
    check: Figure | Ordering, rows: pd.DataFrame, claims: Claims
) -> tuple[pd.DataFrame, str]:
    """Give a verdict only where no cell that is in doubt, or was not run, could overturn it."""
    keys = [key for key in rows if key not in (*get_args(Criterion), "replication")]
    by = check.by if isinstance(check, Ordering) else None
    if not {*check.where, by} <= {*keys, None}:
        return pd.DataFrame(), NOT_COVERED
    values = within(rows, check.where).set_index([*keys, "replication"])[check.measure]
    margin = claims.margin(check.measure).size
    if isinstance(check, Figure):
        cells = _figure(check, values, margin, claims.replications)
    else:
        cells = _ordering(check, values, margin)
    if cells.empty:
        return cells, NOT_COVERED
    levels = {key: rows[key].unique() for key in keys} | claims.design | check.where
    total = math.prod(len(levels[key]) for key in keys if key != by)
    not_run = total - len(cells)
    if isinstance(check, Figure) and check.pick:
        cells = cells.sort_values("value", ascending=check.pick == "lowest", kind="stable")[:1]
        if not_run:
            return cells, NOT_COVERED
    enough = 1 if isinstance(check, Figure) else total // 2 + 1
    held, in_doubt = cells["holds"].sum(), cells["holds"].isna().sum()
    if held < enough <= held + in_doubt + not_run:
        return cells, NOT_COVERED if not_run else INCONCLUSIVE
    denied = isinstance(check, Ordering) and check.denied
    return cells, AGREES if (held >= enough) != denied else DIFFERS


def _by_cell(values: "pd.Series[Any]") -> Any:
    return values.groupby(values.index.names[:-1], sort=False, observed=True)


def _means(values: "pd.Series[float]", measure: Criterion) -> pd.DataFrame:
    """Average over the replications, leaving out the cells with too few for a standard error."""
    cells = _by_cell(values)
    mcse = 0.0 if measure == ALL_ROWS else cells.sem()
    means = pd.DataFrame({"value": cells.mean(), "mcse": mcse, "used": cells.count()}).dropna()
    low, high = intervals.student(means["value"], means["mcse"], means["used"])
    return means.assign(low=low, high=high)


def _holding(surely: "pd.Series[bool]", surely_not: "pd.Series[bool]") -> "pd.Series[bool]":
    return surely.astype("boolean").where(surely | surely_not)


def _figure(
    check: Figure, values: "pd.Series[float]", margin: float, their_replications: int
) -> pd.DataFrame:
    """Set the interval of our difference from the publication's figure against the margin."""
    cells = _means(values, check.measure)
    ours, used = cells["value"], cells["used"]
    ends = float(check.paper), float(check.to or check.paper)
    if check.measure in SHARES:
        cells["mcse"] = rate_mcse(ours, used)
        cells["low"], cells["high"] = intervals.wilson(ours, used)
        bounds = [intervals.newcombe(ours, used, end, their_replications) for end in ends]
    else:  # the publication gives no spread, so ours stands in
        error = cells["mcse"] * np.sqrt(1 + used / their_replications)
        bounds = [intervals.student(ours - end, error, used) for end in ends]
    (least_above, most_above), (least_beyond, most_beyond) = bounds
    slack = margin + check.rounding
    holds = _holding(
        (least_above >= -slack) & (most_beyond <= slack),
        (most_above < -slack) | (least_beyond > slack),
    )
    return cells.assign(holds=holds, distance=(ours - ours.clip(*ends)).abs())


def _ordering(check: Ordering, values: "pd.Series[float]", margin: float) -> pd.DataFrame:
    """Pair by replication, which is right for shared data sets and harmless for separate ones."""
    by_level = values.unstack(check.by)
    if not {*check.higher, *check.lower} <= set(by_level):
        return pd.DataFrame()
    pairs = list(product(check.higher, check.lower))
    leads = pd.concat(_lead(by_level[high] - by_level[low], check.measure) for high, low in pairs)
    # Any sure lead bears an ordering out, but only one that matters refutes its denial.
    surely, surely_not = leads["low"] > (margin if check.denied else 0), leads["high"] < margin
    leads["holds"] = _holding(surely, surely_not)
    leads["slight"] = surely & surely_not
    leads["rank"] = np.select([surely, surely_not], [1, -1])
    # The pair that decides is the weakest if all must hold, and otherwise the strongest.
    leads = leads.sort_values(["rank", "low"], ascending=check.pairs == "all")
    grouped = leads.drop(columns="rank").groupby(leads.index.names, observed=True)
    return grouped.first(skipna=False)[grouped.size() == len(pairs)]


def _lead(differences: "pd.Series[float]", measure: Criterion) -> pd.DataFrame:
    lead = _means(differences, measure)
    if measure in SHARES:
        ahead, behind = (
            _by_cell((sign * differences).clip(lower=0)).sum().reindex(lead.index)
            for sign in (1, -1)
        )
        lead["low"], lead["high"] = intervals.tango(ahead, behind, lead["used"])
    return lead
