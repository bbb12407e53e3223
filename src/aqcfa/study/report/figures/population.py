"""What the data are like, and what each link assumes."""

import numpy as np

from aqcfa.display.figures.style import GREY, LOOKS, Plot, add_legend, panels
from aqcfa.model.links import LINKS
from aqcfa.study.report.sources import Simulation

_MOST_PANELS = 24


def answers(study: Simulation) -> Plot:
    counts = study.long["answers"]
    # The paper's figure shows the largest sample, with the fewest factors, most correlated.
    ranked = study.conditions.sort_values(
        ["categories", "n", "factors", "correlation"], ascending=[True, False, True, False]
    )
    shown = ranked.drop_duplicates(["categories", "distribution"])[:_MOST_PANELS]
    columns = min(shown["distribution"].nunique(), 5)
    figure, axes = panels(len(shown), columns, 1.7, sharey=True)
    for panel, condition in zip(axes, shown.itertuples(), strict=True):
        answers = counts[counts["condition"] == condition.condition]
        bars = panel.bar(answers["answer"], answers["count"], color=GREY)
        if len(answers) * columns <= 25:
            panel.bar_label(bars, fontsize=8)
        panel.set(title=condition.distribution, xticks=answers["answer"][:: 1 + len(answers) // 9])
        panel.margins(y=0.15)
    figure.supxlabel("Answer", fontsize="medium")
    figure.supylabel("Frequency", fontsize="medium")
    caption = f"Answers to the first item in the first data set with N = {shown['n'].max():,}"
    papers = " (the paper's Figure 1)" if study.replicated else ""
    return Plot("answers", f"{caption}, by shape and number of categories{papers}.", figure)


def links() -> Plot:
    shares = 1 / (1 + np.exp(-np.linspace(-12, 12, 600)))
    figure, (raw, standard) = panels(2, 2, 2.2)
    for link in LINKS.values():
        errors = link.quantile(shares)
        density, spread = np.gradient(shares, errors), np.sqrt(link.variance)
        colour = LOOKS.get(link.name, (GREY,))[0]
        raw.plot(errors, density, color=colour, label=link.name)
        standard.plot((errors - link.mean) / spread, density * spread, color=colour)
    raw.set(title="On its raw scale", xlim=(-6, 6), xlabel="Error", ylabel="Density", ylim=0)
    standard.set(title="With mean 0 and variance 1", xlim=(-4, 4), xlabel="Error", ylim=0)
    add_legend(figure)
    return Plot("links", "The density of an item's error under each link.", figure)
