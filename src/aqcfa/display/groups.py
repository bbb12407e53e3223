"""What a summary says about groups, covariates and the sampling design."""

from collections.abc import Sequence
from typing import Any

from aqcfa.data.encoders import CategoryEncoder
from aqcfa.data.people import People
from aqcfa.data.responses import Responses
from aqcfa.estimation.solution import Solution
from aqcfa.inference.disclosure import compute_safe_moments
from aqcfa.inference.group_views import View, views

_FEW_CLUSTERS = 30
_LISTED = 10


def group_prefix(view: View) -> str:
    return "" if view.label is None else f"Group {view.label}: "


def sample_facts(fit: Solution) -> list[list[str]]:
    facts, options = [], fit.options
    if fit.model.groups:
        sizes = ", ".join(f"{view.label} (N = {view.sample.n})" for view in views(fit))
        facts.append([f"Groups ({options.group})", sizes])
    if options.group_equal:
        but = f", but for {', '.join(options.group_partial)}" if options.group_partial else ""
        facts.append(["Equal over groups", ", ".join(options.group_equal) + but])
    if fit.model.groups or fit.model.theta:
        facts += [["Parameterization", kind] for kind in [options.parameterization] if kind]
    if design := fit.design:
        details = {
            "weights": f"scaled to sum to N; effective N {design.effective_n:.0f}",
            "cluster": str(design.stratum_sizes.sum()),
            "strata": str(len(design.stratum_sizes)),
        }
        names = {"weights": "Weights", "cluster": "Clusters", "strata": "Strata"}
        facts += [[names[o], f"{name} ({details[o]})"] for o, name in design.columns.items()]
    return facts


def sample_notes(fit: Solution) -> list[str]:
    if (people := fit.responses.people) is None:
        return []
    notes = [f"The reference of {name} is {level}." for name, level in _list_references(people)]
    if design := people.design:
        sizes = design.stratum_sizes
        if lonely := int((sizes == 1).sum()):
            notes.append(
                f"Strata with one cluster or person: {lonely}. Each is measured from the whole "
                "sample's mean, which errs towards larger standard errors."
            )
        for view, members in zip(views(fit), people.members(), strict=True):
            if (df := design.count_degrees_of_freedom(members)) < _FEW_CLUSTERS:
                notes.append(
                    f"{group_prefix(view)}The design has {df} degrees of freedom, its clusters "
                    f"less its strata. With under {_FEW_CLUSTERS}, the intervals are too narrow "
                    "and the tests reject too often."
                )
    for view, pooled in zip(views(fit), fit.responses.by_group, strict=True):
        if fit.model.groups:
            notes += [group_prefix(view) + note for note in _gaps(view, pooled)]
    return notes


def _list_references(people: People) -> list[tuple[str, str]]:
    encoders = people.covariate_encoders.items()
    return [(name, e.categories[0]) for name, e in encoders if isinstance(e, CategoryEncoder)]


def _gaps(view: View, pooled: Any) -> list[str]:
    absent, constant, joined, kept = (list[str]() for _ in range(4))
    for j, (item, ranks) in enumerate(zip(pooled.items, pooled.ranks_used(), strict=True)):
        if not ranks:
            absent.append(item)
        elif item not in view.model.items:
            constant.append(item)
        elif isinstance(pooled, Responses) and len(ranks) < len(scale := pooled.categories[j]):
            has_all = len(view.answers.categories[view.model.position[item]]) == len(scale)
            unused = ", ".join(answer for k, answer in enumerate(scale) if k not in ranks)
            (kept if has_all else joined).append(f"{item} ({unused})")
    causes = {
        "Not given, and left out of its model": absent,
        "Always answered alike, and left out of its model": constant,
        "Answers that it never gave, and that have no threshold in it": joined,
        "Answers that it never gave, between thresholds that it shares": kept,
    }
    return [f"{cause}: {_listed(names)}." for cause, names in causes.items() if names]


def _listed(names: Sequence[str]) -> str:
    more = f"; and {len(names) - _LISTED} more" if names[_LISTED:] else ""
    return "; ".join(names[:_LISTED]) + more


def covariate_moments(fit: Solution) -> list[dict[str, Any]]:
    """Return them by group, for a study that takes the fit as its population."""
    names = fit.model.covariates
    moments = [compute_safe_moments(view.answers) for view in views(fit)] if names else []
    return [
        {"names": names, "means": means.tolist(), "covariances": covariances.tolist()}
        for means, covariances in moments
    ]


def sample_record(fit: Solution) -> dict[str, Any]:
    """Return what the JSON holds of them."""
    if (people := fit.responses.people) is None:
        return {}
    record: dict[str, Any] = {
        "excluded_rows": {cause: (rows + 1).tolist() for cause, rows in people.excluded.items()},
        "sample_notes": sample_notes(fit),
    }
    if fit.model.groups:
        names = ["group", "group_equal", "group_partial"]
        record |= {name: getattr(fit.options, name) for name in names}
        record["groups"] = {view.label: view.sample.n for view in views(fit)}
    if fit.model.covariates:
        record |= {"covariates": fit.model.covariates, "references": dict(_list_references(people))}
        record["covariate_moments"] = covariate_moments(fit)
    if design := people.design:
        record |= dict(design.columns) | {
            "units": int(design.stratum_sizes.sum()),
            "stratum_count": len(design.stratum_sizes),
            "effective_n": design.effective_n,
            "effective_parameters": fit.effective_parameters,
        }
    return record
