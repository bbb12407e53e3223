"""What was found, in sentences whose every name and number comes from the results."""

import textwrap
from collections.abc import Iterator, Sequence

import pandas as pd

from aqcfa.display.words import counted, listed
from aqcfa.study.design.claims import Claims
from aqcfa.study.design.conditions import AUTOMATIC, METHOD_KEYS, order_name
from aqcfa.study.performance.verdicts import Judgement
from aqcfa.study.report import labels
from aqcfa.study.report.figures.style import by_method
from aqcfa.study.report.labels import (
    Criterion,
    describe_level,
    list_some,
    number,
    share_interval,
    span,
    with_error,
)
from aqcfa.study.report.sample_size import describe_sample_size
from aqcfa.study.report.sources import Simulation, Tables, averaged
from aqcfa.study.report.themes import against_the_paper
from aqcfa.study.storage.files import reading
from aqcfa.study.storage.schemas import FAILED

_LONGEST_MESSAGE = 200  # characters


def findings(
    study: Simulation | None,
    pisa: Tables | None,
    claims: Claims | None,
    judgements: Sequence[Judgement],
) -> Iterator[str]:
    if study:
        yield _convergence(study)
        yield from _exceptions(study)
        yield from _describe_main_order(study)
        if study.links_compete:
            yield _best_fit(study)
        yield from _rejections(study, labels.REJECTION, "the test of fit")
        yield from _rejections(study, labels.DIFFERENCE, "the difference test")
        yield from describe_sample_size(study)
        for name, part in study.parts():
            sentences = list(_estimates(part))
            yield from [f"For {name}: {' '.join(sentences)}"] if name and sentences else sentences
    if pisa:
        best = pisa.long["whole"].query("delta == 0")["link"].value_counts()
        if len(best):
            winners = listed(f"{link} in {count}" for link, count in best.items())
            analyses = f"{best.sum()} analyses of all complete rows that have a converged fit"
            yield f"On PISA data, the best link is {winners} of the {analyses}."
        if len(best) and "design_delta" in (whole := pisa.long["whole"]):
            kept = len(whole.query("delta == 0 and design_delta == 0"))
            yield f"With PISA's weights and schools, the same link is best in {kept} of them."
    if claims:
        yield from against_the_paper(claims, judgements)


def _describe_main_order(study: Simulation) -> Iterator[str]:
    """The later sentences use one number of quadrature points, which some methods may lack."""
    if not study.orders[1:] or study.main_order is None:
        return
    rows = study.rows(labels.CONVERGENCE).dropna(subset="quadrature")
    is_main = rows["quadrature"] == study.main_order
    has_main = is_main.groupby([rows["estimator"], rows["link"]]).transform("any")
    omitted = [
        study.name_method(row) for _, row in rows[~has_main].drop_duplicates(METHOD_KEYS).iterrows()
    ]
    yield (
        f"Best fit, rejection rates, RMSE and coverage are at Q = {order_name(study.main_order)}."
        + f" Only the tables have them for {list_some(omitted)}." * bool(omitted)
    )


def _estimates(study: Simulation) -> Iterator[str]:
    yield from _spread(study, labels.RMSE, "The mean RMSE of the standardized loadings")
    coverage = labels.RECOVERY["loadings"]["coverage"]
    yield from _spread(study, coverage, "The mean coverage of the loadings' 95% intervals")
    yield from _orders(study)


def _rejections(study: Simulation, criterion: Criterion, test: str) -> Iterator[str]:
    """Give each model's range over the conditions, but never over two files' populations."""
    if not study.has(criterion, study.main_order):
        return
    rows = study.rows(criterion, study.main_order).dropna(subset="value")
    keys = [key for key in ("fitted_model", "distribution") if key in study.varied]
    keys = [key for key in keys if key == "fitted_model" or study.config.get("populations")]
    for levels, part in rows.groupby(keys, sort=False) if keys else [((), rows)]:
        ranges = []
        condition_count = study.conditions[keys].eq(list(levels)).all(axis=1).sum()
        for method in by_method(part, study.config["estimators"]):
            low, high = method.rows["value"].agg(["min", "max"])
            found = f"{span(low, high, 3)} (SE up to {number(method.rows['mcse'].max(), 3)})"
            if low == high:
                found = f"{number(low, 3)} ({share_interval(low, method.rows['count'].min())})"
            has_test = study.conditions["condition"].isin(method.rows["condition"])
            scope = f" in {has_test.sum()} of the {condition_count} conditions"
            ranges.append(
                f"{found} for {method.label}{scope * int(has_test.sum() < condition_count)}"
            )
        where = "".join(f", {describe_level(*pair)}" for pair in zip(keys, levels, strict=True))
        yield f"The rate at which {test} rejects at .05{where}{where and ','} is {listed(ranges)}."


def _convergence(study: Simulation) -> str:
    rows = study.rows(labels.CONVERGENCE)
    attempted, converged = study.long["convergence"][["attempted", "converged"]].sum()
    if converged == attempted:
        return f"All {counted(attempted, 'fit')} converged to a proper solution."
    sentence = f"Of {counted(attempted, 'fit')}, {converged:,} "
    sentence += f"({min(converged / attempted, 0.999):.1%}) converged to a proper solution."
    if len(rows) > 1:
        worst = rows.sort_values("value", kind="stable").iloc[0]
        rate = f"{number(worst['value'], 2)} ({share_interval(worst['value'], worst['count'])})"
        tie_count = (rows["value"] == worst["value"]).sum() - 1
        sentence += (
            f" The lowest rate of any method in any condition is {rate}, for "
            f"{study.describe_cell(worst)}{f' and in {tie_count} more' * int(tie_count > 0)}."
        )
    return sentence


def _exceptions(study: Simulation) -> Iterator[str]:
    """A user's function that fails may only have a slip in it."""
    if not (study.long["failures"]["status"] == FAILED).any():
        return
    with reading(path := study.output / "fits.parquet"):
        failed = [("status", "==", FAILED)]
        columns = ["estimator", "condition", "replication", "message"]
        rows = pd.read_parquet(path, columns=columns, filters=failed)
    rows["message"] = rows["message"].str.replace(r"^Replication \d+: ", "", regex=True)
    for name, failures in rows.groupby("estimator", sort=False):
        is_commonest = failures["message"] == failures["message"].value_counts(sort=False).idxmax()
        example = failures[is_commonest].iloc[0]
        message = textwrap.shorten(example["message"], _LONGEST_MESSAGE, placeholder=" …")
        yield (
            f"The function {name} failed on {counted(len(failures), 'data set')}, most often with "
            f'"{message}", as in replication {example["replication"]} of {example["condition"]}. '
            "Its logs have any tracebacks."
        )


def _best_fit(study: Simulation) -> str:
    rows = study.rows(labels.BEST_FIT, study.main_order).dropna(subset="value")
    rows = rows[rows.groupby(["condition", "estimator"])["link"].transform("nunique") > 1]
    rows = rows[rows["estimator"] == next(iter(rows["estimator"]), "")]
    leads = rows[rows["value"] == rows.groupby("condition")["value"].transform("max")]
    leads = leads.drop_duplicates("condition", keep=False)
    if leads.empty:
        return "In no condition does one link fit best most often."
    winners = listed(f"{link} in {count}" for link, count in leads["link"].value_counts().items())
    # Under a latent shape of the responses, no link describes the errors.
    has_true_link = leads.get("shaped", "none") != "responses"
    true_count = ((leads["link"] == leads.get("true_link", "probit")) & has_true_link).sum()
    total = len(study.conditions)
    by = _estimator(study, leads["estimator"].iloc[0])
    if total == 1:
        which = "generated" if true_count else "did not generate"
        return f"Most often {leads['link'].iloc[0]} fits best{by}; it {which} the data."
    undecided = f" The other {total - len(leads):,} have a tie, or no converged links to compare."
    return (
        f"The link that most often fits best{by} is {winners} of the {total:,} conditions. In "
        f"{'all' if true_count == total else true_count} of them it is the link that generated "
        f"the data.{undecided * (len(leads) < total)}"
    )


def _estimator(study: Simulation, name: str) -> str:
    return f" under {name.upper()}" if study.config["estimators"][1:] else ""


def _spread(study: Simulation, criterion: Criterion, subject: str) -> Iterator[str]:
    rows = study.rows(criterion, study.main_order)
    means = averaged(rows).sort_values("value")
    series = list(by_method(means, study.config["estimators"]))
    lacking = [method.label for method in series if method.rows["value"].isna().all()]
    values = [
        f"{with_error(method.rows.iloc[0], 3)} for {method.label}"
        for method in series
        if method.label not in lacking
    ]
    if not values:
        return
    found = f"runs from {values[0]} to {values[-1]}" if values[5:] else f"is {listed(values)}"
    averaged_conditions = rows.loc[rows["value"].notna(), "condition"].unique()
    if len(averaged_conditions) < len(study.conditions):
        found += (
            f", over the {len(averaged_conditions)} of {len(study.conditions)} conditions in which "
            "any method has one"
        )
    rates = study.rows(labels.CONVERGENCE, study.main_order)
    rates = rates[rates["condition"].isin(averaged_conditions)]
    methods = list(by_method(rates, study.config["estimators"]))
    unconverged = [one.label for one in methods if (one.rows["value"] == 0).any()]
    reported = {method.label for method in series} - set(lacking)
    incomplete = [one.label for one in methods if one.label not in {*reported, *unconverged}]
    sentences = [f"{subject} {found}."]
    if unconverged and criterion == labels.RMSE:  # the coverage, which follows, lacks them too
        sentences.append(f"In some conditions no fit by {listed(unconverged)} converged.")
    if incomplete:
        sentences.append(f"Some conditions have no such value for {listed(incomplete)}.")
    yield " ".join(sentences)


def _orders(study: Simulation) -> Iterator[str]:
    """Report on the first method, at the highest order that all conditions set against another."""
    means = averaged(study.rows(labels.ORDERS["largest"])).dropna(subset="value")
    if len(means):
        first = means.sort_values("quadrature", ascending=False, kind="stable").iloc[0]
        orders = study.long["convergence"].merge(first[["estimator", "link"]].to_frame().T)
        is_automatic = (orders["quadrature"] == AUTOMATIC).any()
        reference = "the automatic choice" if is_automatic else "the most that were tried"
        yield (
            f"With {first['link']}{_estimator(study, first['estimator'])}, the largest change in a "
            f"fit's standardized estimates between {counted(first['quadrature'], 'point')} and "
            f"{reference} averages {with_error(first, 4)}."
        )
