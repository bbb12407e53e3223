"""Score tests of what freeing some fixed or equal rows would gain, under any estimator.

Give every row an estimate of its own, with gradient g, information H, and T for its derivatives by
the fit's estimates. For the rows R, the part of g that those cannot absorb is L g, where
L = I[R] - H[R] T (T' H T)^-1 T'. Its variance is L H L', or L M L' for the gradient's sampling
covariance M where the errors are robust (Boos, 1992).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aqcfa.data.responses import Responses
from aqcfa.errors import ModelError
from aqcfa.estimation.covariance.solving import searched_part
from aqcfa.estimation.groups import gradient_covariance, samples_by_group
from aqcfa.estimation.quadrature.boundary import restrict_to_interior
from aqcfa.estimation.quadrature.integrators import objective_for
from aqcfa.estimation.quadrature.summed import groups_of
from aqcfa.estimation.solution import Solution
from aqcfa.inference.measures import check_deletion
from aqcfa.kernels.layout import MISSING
from aqcfa.model.blocks import Symmetric
from aqcfa.model.structure import structure_of
from aqcfa.model.table import Array, Model
from aqcfa.threads import blas_on_one_thread

# A direction with less of its information left, given the estimates, would not be identified.
_LEAST_SHARE = 1e-7
# Where fewer gave some answer, the observed information is too noisy, and the tests would reject
# too often. The expected one is then taken from so many simulated people, or so many times theirs.
_SPARSE, _SIMULATED, _TIMES = 30, 10_000, 5


class Release(NamedTuple):
    chisq: float
    df: int
    changes: Array  # by row: how far it is expected to move from the value that it shared


class _Untied(NamedTuple):
    gradient: Array
    information: Symmetric
    gradients_of: Callable[[int], Array]  # a group's, by pattern or by row


@blas_on_one_thread
def score_tests(fit: Solution, sets: Sequence[Sequence[int]]) -> list[Release]:
    """Test each set of the table's rows. Of rows that are all equal, leave one out of the set."""
    if not sets:
        return []
    if fit.status in ("iteration_limit", "stalled") or np.isnan(fit.inverse_information).any():
        raise ModelError(f"Score tests need a regular optimum. {fit.message}")
    if reason := check_deletion(fit):
        raise ModelError(f"The score tests of equality constraints are withheld: {reason}.")
    tests = _Tests(restrict_to_interior(fit), {row for rows in sets for row in rows})
    return [tests.of(rows) for rows in sets]


class _Tests:
    def __init__(self, fit: Solution, wanted: set[int]) -> None:
        model, self._fit = fit.model, fit
        searched = searched_part(model, fit.responses) if fit.minima else None
        held = searched.indices if searched else np.arange(model.free_count)
        self._rows = np.union1d(np.flatnonzero(np.isin(model.indices, held)), list(wanted))
        freed = set(self._rows.tolist())
        self._model = model.with_rows(
            replace(p, index=row, value=0.0) if row in freed else p
            for row, p in enumerate(model.parameters)
            if row in freed or not p.free
        )
        values = model.row_values(fit.estimates)[self._rows]
        self._untied = (_by_discrepancy if fit.minima else _by_likelihood)(fit, self._model, values)
        self._ties = 1.0 * (model.indices[self._rows, None] == held)
        self._across = self._untied.information @ self._ties
        self._absorbing = np.linalg.solve(self._ties.T @ self._across, self._ties.T)

    @cached_property
    def _spread(self) -> Symmetric:
        return gradient_covariance(self._model, self._fit.responses, self._untied.gradients_of)

    def of(self, rows: Sequence[int]) -> Release:
        places, (gradient, information, _) = np.searchsorted(self._rows, rows), self._untied
        left = -self._across[places] @ self._absorbing
        left[np.arange(len(places)), places] += 1.0
        alone = np.abs(information.diagonal()[places])
        left *= (units := np.where(alone > 0, alone, np.inf) ** -0.5)[:, None]
        sizes, directions = np.linalg.eigh(left @ (information @ left.T))
        kept = np.abs(sizes) > _LEAST_SHARE
        sizes, directions = sizes[kept], directions[:, kept]
        score = (left := directions.T @ left) @ gradient
        # Far from the truth, an observed information need not be positive.
        if self._fit.se in ("sandwich", "robust") or (sizes < 0).any():
            variance = left @ (self._spread @ left.T)
        else:
            variance = np.diag(sizes)
        solved, _, rank, _ = np.linalg.lstsq(variance, score, rcond=1e-10)
        step = score / sizes if (sizes > 0).all() else solved
        return Release(float(score @ solved), int(rank), units * (directions @ step))


def _by_likelihood(fit: Solution, untied: Model, values: Array) -> _Untied:
    assert fit.integration
    objective = objective_for(untied, fit.answers, fit.integration)
    groups = [
        (group, values[indices])
        for group, (_, indices) in zip(groups_of(objective), untied.by_group, strict=True)
    ]
    gradients, blocks = [], []
    for (group, at), sample in zip(groups, samples_by_group(untied, fit.answers), strict=True):
        rarest = min(
            counts[: len(scale)].min()
            for counts, scale in zip(sample.frequencies(), sample.categories, strict=True)
        )
        # Away from its optimum, an observed information depends on where the covariates are 0.
        expected = rarest * sample.n / sample.total < _SPARSE or bool(untied.covariates)
        point = group.evaluate(at, information=not expected)
        assert point
        gradients.append(point.gradient)
        if expected:
            drawn = _simulated(group.model, at, sample)
            (like,) = groups_of(objective_for(group.model, drawn, fit.integration))
            lines = like.pattern_gradients(at)
            blocks.append((lines.T * drawn.counts) @ lines)
        else:
            blocks.append(point.information)
    return _Untied(
        untied.add_up(gradients),
        untied.over_groups(blocks),
        lambda g: groups[g][0].pattern_gradients(groups[g][1]),
    )


def _simulated(model: Model, estimates: Array, sample: Responses) -> Responses:
    """Draw many answers in place of each person's, with their gaps, covariates and total weight."""
    assert model.link
    generator, times = np.random.default_rng(0), max(-(-_SIMULATED // sample.n), _TIMES)
    lines, items = sample.person_lines.repeat(times), len(model.items)
    structure = structure_of(model)
    means = structure.means(implied := structure.at(estimates), estimates)[:items]
    covariates = None if sample.covariates is None else sample.covariates[lines]
    factors = generator.multivariate_normal(
        np.zeros(len(model.factors)), implied.factor_covariances, len(lines)
    )
    latent = factors @ model.loadings.at(estimates).T + means[:, 0]
    latent += model.link.quantile(generator.random(latent.shape))
    if covariates is not None:
        latent += covariates @ means[:, 1:].T
    cuts, patterns = model.thresholds.at(estimates), sample.patterns[lines]
    for j in range(items):
        ranks = np.searchsorted(cuts[model.threshold_items == j], latent[:, j])
        patterns[:, j] = np.where(patterns[:, j] == MISSING, MISSING, ranks)
    counts = (sample.counts / np.bincount(sample.person_lines))[lines] / times
    return replace(sample, patterns=patterns, counts=counts, covariates=covariates)


def _by_discrepancy(fit: Solution, untied: Model, values: Array) -> _Untied:
    groups = [
        (minimum, structure_of(group).directions(minimum.implied))
        for minimum, (group, _) in zip(fit.minima, untied.by_group, strict=True)
    ]
    descents = [m.discrepancy.multiplier * m.misfit.descent(along) for m, along in groups]

    def gradients_of(g: int) -> Array:
        """They are uncentred, like a likelihood's. Otherwise few clusters reject too often."""
        minimum, along = groups[g]
        return minimum.gradients(along) + descents[g] / minimum.discrepancy.multiplier

    return _Untied(
        untied.add_up(descents),
        untied.over_groups(
            m.discrepancy.multiplier * m.discrepancy.information(m.misfit, along)
            for m, along in groups
        ),
        gradients_of,
    )
