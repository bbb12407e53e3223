"""What the summary of an invariance ladder says."""

from typing import Any

from aqcfa.display.fits import fit_notes, method_facts
from aqcfa.display.formatting import format_estimate, format_p_value
from aqcfa.display.integration import describe_integration_error
from aqcfa.display.judging import CORRECTIONS
from aqcfa.display.links import build_link_selection_record, format_aics, keying_notes
from aqcfa.display.shell import format_shell_options
from aqcfa.display.tables.table import Table, number, section
from aqcfa.display.words import listed
from aqcfa.estimation.solution import Solution
from aqcfa.inference.anchors import ALPHA, MIN_ANCHORS, MIN_DMACS, flag_dif
from aqcfa.inference.invariance import MAX_ROUNDS, Ladder
from aqcfa.inference.margins.c2 import c2_test

_LISTED = 10
_KINDS = {"loadings": "loading", "thresholds": "thresholds", "intercepts": "intercept"}


def ladder_sections(ladder: Ladder[Solution]) -> list[Table]:
    configural = ladder.fits["configural"]
    failed = [
        f"NOT CONVERGED: {level} ({fit.status}). {fit.message}"
        for level, fit in ladder.fits.items()
        if fit.status != "converged"
    ]
    facts = [["N", str(configural.n)], *method_facts(configural)]
    notes = keying_notes(configural)
    if configural.link_fits:  # the keying was then chosen too
        notes = ["Every level has the link that was chosen on the configural model."]
    notes += fit_notes(configural) + describe_integration_error(configural)
    return [
        section("Measurement invariance", notes=failed + describe_missing_anchors(ladder)),
        section(rows=facts, align="ll", notes=notes),
        _levels(ladder),
        _constraints(ladder),
        _means(ladder),
    ]


def describe_missing_anchors(ladder: Ladder[Solution]) -> list[str]:
    """Return a warning about the factors whose means cannot be compared, if there are any."""
    if not ladder.unanchored_factors:
        return []
    return [
        f"No invariant anchors were found for {listed(ladder.unanchored_factors)}, so no mean "
        "difference is reported there. At least half of the items show DIF, or DIF remains in the "
        "last model, and the difference would depend on which items are taken as anchors. If you "
        "can choose anchors on substantive grounds, list the other items' parameters in "
        "--group-partial."
    ]


def select_reported_level(ladder: Ladder[Solution]) -> str:
    """Return the model that a report describes. Without anchors it is one with no factor means."""
    if ladder.unanchored_factors:
        return "configural"
    return "partial" if ladder.partial else "scalar"


def describe_ladder_method(ladder: Ladder[Solution]) -> str:
    """Return the sentences of a methods paragraph on how the reported model was chosen."""
    levels = listed(level for level in ladder.fits if level != "partial")
    reported_level = select_reported_level(ladder)
    configural = ladder.fits["configural"]
    sentences = [f"We tested {levels} invariance in turn, and report the {reported_level} model."]
    if configural.link_fits and reported_level != "configural":  # whose paragraph says it already
        sentences.append(
            f"The link was chosen by AIC on the configural model ({format_aics(configural)})."
        )
    if ladder.partial:
        sentences.append(
            "Score tests with Holm's adjustment chose what the partial model frees, on the same "
            f"data, among the constraints with a dMACS of at least {MIN_DMACS}."
        )
    if ladder.unanchored_factors:
        sentences.append(
            f"We found no invariant anchors for {listed(ladder.unanchored_factors)}, and so did "
            "not compare the groups' means there."
        )
    return " ".join(sentences)


def _levels(ladder: Ladder[Solution]) -> Table:
    configural, table = ladder.fits["configural"], ladder.table
    columns = {
        "npar": ("Parameters", 0),
        "aic": ("AIC", 1),
        "chisq": ("C2" if configural.test == "c2" else "Chi-square", 2),
        "df": ("df", 0),
        "rmsea": ("RMSEA", 3),
        "cfi": ("CFI", 3),
        "cfi_diff": ("Change", 3),
        "chisq_diff": ("Difference", 2),
        "df_diff": ("df", 0),
    }
    columns = {name: how for name, how in columns.items() if table[name].notna().any()}
    rows = [
        [
            row["level"],
            *(number(row[k], how[1]) for k, how in columns.items()),
            format_p_value(row["pvalue_diff"]),
        ]
        for row in table.to_dict("records")
    ]
    added, before = [], 0
    for level, fit in ladder.fits.items():
        if kinds := fit.options.group_equal[before:]:
            added.append(f"{level} adds equal {' and '.join(kinds)}")
        before = max(before, len(fit.options.group_equal))
    tests = [test for _, test in ladder.tests.values() if not isinstance(test, str)]
    notes = [f"Each level is tested against the one above: {'; '.join(added)}."]
    if ladder.partial:
        notes.append(
            "The partial model is tested against the configural one, but the same data chose it."
        )
    if corrections := sorted({CORRECTIONS[test.test] for test in tests} - {"none"}):
        notes.append(f"Correction of the differences: {'; '.join(corrections)}.")
    if configural.test == "c2":
        notes.append("The differences are likelihood ratios.")
        if isinstance(reason := c2_test(configural), str):
            notes.append(f"C2 is withheld: {reason}.")
    if configural.options.parameterization == "delta":
        notes.append("For the strict level too, use --parameterization theta.")
    for level, (_, test) in ladder.tests.items():
        if note := test if isinstance(test, str) else test.note:
            notes.append(f"{level}: {note}")
    headers = ["Level", *(title for title, _ in columns.values()), "p"]
    return section("Levels", rows, headers, "l" + "r" * (len(columns) + 1), notes, "levels")


def _constraints(ladder: Ladder[Solution]) -> Table:
    table = ladder.constraints
    if table.empty:
        return section()
    rejected_count = int((table["pvalue_holm"] < ALPHA).sum())
    is_flagged = flag_dif(table)
    shown = table[(table.index < min(max(rejected_count, 3), _LISTED)) | table["freed"]]
    rows = [
        [
            f"{row['item']}, {_KINDS[row['kind']]}",
            *(number(row["chisq"], 2), str(row["df"]), format_p_value(row["pvalue_holm"])),
            *(number(row[name]) for name in ("effect", "shift", "dmacs")),
            row["group"],
            "freed" * row["freed"],
        ]
        for row in shown.to_dict("records")
    ]
    notes = [
        f"{rejected_count} of the {len(table)} score tests reject at {ALPHA}, by Holm's "
        "adjustment.",
        "Effect: how far the expected response would move if the constraint were freed, as a root "
        "mean square over the group in which it moves most. Shift is the mean of that move. dMACS "
        "is the effect in pooled standard deviations of the item.",
    ]
    if negligible_count := rejected_count - int(is_flagged.sum()):
        notes.append(
            f"Rejected but negligible: {negligible_count}. The search frees a constraint only "
            f"while its dMACS is at least {MIN_DMACS}."
        )
    if ladder.flagged_items:
        notes.append(
            f"Still rejected, and not negligible: {listed(ladder.flagged_items)}. The search "
            f"leaves each factor {MIN_ANCHORS} equal items, and stops after {MAX_ROUNDS} rounds or "
            "where a fit fails."
        )
    if ladder.partial:
        notes += [
            "The partial model frees the worst of each factor, refits and tests again. To fit it:",
            _format_partial_options(ladder),
        ]
    headers = [
        "Constraint",
        "Chi-square",
        "df",
        "p (Holm)",
        "Effect",
        "Shift",
        "dMACS",
        "Group",
        "",
    ]
    title = "Constraints of the scalar model, the worst first"
    return section(title, rows, headers, "lrrrrrrll", notes, "constraints")


def _format_partial_options(ladder: Ladder[Solution]) -> str:
    """Return what `aqcfa fit` needs beyond the options that `aqcfa invariance` was given."""
    fit = ladder.fits["partial"]
    return format_shell_options(
        {
            "link": [fit.link] if fit.link and ladder.fits["configural"].link_fits else [],
            "reverse": fit.responses.reversed_items if ladder.reversed_items else [],
            "group_equal": fit.options.group_equal,
            "group_partial": ladder.partial,
        }
    )


def _means(ladder: Ladder[Solution]) -> Table:
    scalar = ladder.fits["scalar"]
    means = ladder.means[~ladder.means["factor"].isin(ladder.unanchored_factors)]
    rows = [
        [
            *(row[name] for name in ("factor", "group", "level")),
            *format_estimate(row["est"], row["se"])[:2],
            format_p_value(row["pvalue"]),
            number(row["d"]),
        ]
        for row in means.sort_values("factor", kind="stable").to_dict("records")
    ]
    notes = ["d is in the reference group's standard deviations."]
    if scalar.model.covariates:
        notes = ["They are where the covariates are 0, and d is in residual standard deviations."]
    if ladder.reflected_factors:
        notes.append(
            "These signs are those of the responses as given. In the fitted models' own "
            f"parameters, the reversed items reflect {listed(ladder.reflected_factors)}."
        )
    if ladder.unanchored_factors:
        notes.append(f"Omitted for lack of invariant anchors: {listed(ladder.unanchored_factors)}.")
    title = f"Factor means, less those of group {scalar.model.groups[0]}"
    headers = ["Factor", "Group", "Model", "Difference", "SE", "p", "d"]
    return section(title, rows, headers, "lllrrrr", notes, "means") if rows else section()


def ladder_record(ladder: Ladder[Solution]) -> dict[str, Any]:
    configural = ladder.fits["configural"]
    return {name: getattr(configural, name) for name in ("estimator", "link", "n")} | {
        **build_link_selection_record(configural),
        "reversed": ladder.reversed_items,
        "reflected_factors": ladder.reflected_factors,
        "groups": configural.model.groups,
        "levels": ladder.table.to_dict("records"),
        "constraints": ladder.constraints.to_dict("records"),
        "partial": ladder.partial,
        "anchors": ladder.anchors,
        "means_withheld": " ".join(describe_missing_anchors(ladder)) or None,
        "means": ladder.means.to_dict("records"),
    }
