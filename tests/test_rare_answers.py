"""The likelihood ratio of equal thresholds where an answer is rare, and the margin of an AIC."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import xlogy
from scipy.stats import multinomial

import aqcfa
from aqcfa.estimation.quadrature.automatic import loglik_margin
from aqcfa.inference.comparison import aic_margin

TEXT = "F =~ y1 + y2 + y3 + y4"


def answers(sizes, rare):
    """So many people of each group give y1 the answer 4."""
    generator = np.random.default_rng(0)
    latent = generator.normal(size=(sum(sizes), 1)) + generator.normal(size=(sum(sizes), 4))
    data = pd.DataFrame(1 + np.searchsorted([-0.6, 0.6], latent), columns=TEXT.split()[2::2])
    data["g"] = np.repeat(range(len(sizes)), sizes)
    for group, count in enumerate(rare):
        data.loc[data.query(f"g == {group} and y1 == 3").index[:count], "y1"] = 4
    return data


def ratio(data, **options):
    equal = {"group_equal": "loadings,thresholds,means,lv.variances", **options}
    return aqcfa.likelihood_ratio_test(
        *(aqcfa.fit(TEXT, data, group="g", **given) for given in ({}, equal))
    )


@pytest.mark.parametrize(
    ("sizes", "rare"), [((200, 200), (1, 0)), ((300, 100), (2, 1)), ((200, 100, 100), (0, 3, 1))]
)
def test_the_ratio_is_divided_by_its_mean_over_every_way_to_split_the_rare_answers(sizes, rare):
    test, total, shares = ratio(answers(sizes, rare)), sum(rare), np.divide(sizes, sum(sizes))
    splits = np.array([s for s in product(range(total + 1), repeat=len(sizes)) if sum(s) == total])
    gains = 2 * xlogy(splits, splits / (total * shares)).sum(axis=1)
    mean = test.df - (len(sizes) - 1) + multinomial.pmf(splits, total, shares) @ gains
    assert test.test == "bartlett"
    assert test.chisq == pytest.approx(test.uncorrected * test.df / mean)
    assert "Bartlett" in test.summary()


def test_the_ratio_is_plain_unless_it_tests_the_thresholds_of_a_rare_answer():
    common = ratio(answers((200, 200), (9, 8)))
    untested = ratio(answers((200, 200), (2, 1)), group_partial="y1|t3")
    for test in (common, untested):
        assert (test.test, test.chisq) == ("standard", test.uncorrected)


def test_a_design_aic_has_a_margin_for_its_penalty_too():
    data = answers((150, 150), ()).assign(school=np.arange(300) // 5)
    ranking = aqcfa.compare(TEXT, data, cluster="school")
    best = ranking.fits[ranking.best]
    finer = aqcfa.fit(TEXT, data, cluster="school", link=best.link, quadrature=41)
    assert abs(best.aic - finer.aic) < aic_margin(best)
    gap = 2 * loglik_margin(best) + aic_margin(best) / 4
    rival = next(link for link in ranking.fits if link != best.link)
    close = replace(best, loglik=best.loglik - gap, options=replace(best.options, link=rival))
    assert type(ranking)(ranking.fits | {rival: close}, (), ()).best is None
