"""A sample, group by group; and the variance of a sum over its people, under its design."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from aqcfa.data.continuous import ContinuousSample
from aqcfa.data.design import Design
from aqcfa.data.responses import Responses
from aqcfa.errors import DataError
from aqcfa.model.blocks import Arrow, Symmetric, dense
from aqcfa.model.table import Array, Indices, Model

Sample: TypeAlias = Responses | ContinuousSample
AnySample = TypeVar("AnySample", Responses, ContinuousSample)

# A fit asks for them at every number of quadrature points. The entry is freed with its sample.
_NARROWED: WeakKeyDictionary[Sample, tuple[Model, list[Any]]] = WeakKeyDictionary()


def design_of(sample: Sample) -> Design | None:
    return sample.people.design if sample.people else None


def samples_by_group(model: Model, sample: AnySample) -> list[AnySample]:
    """Return each group's sample, with the items and the thresholds that its model has."""
    if not model.groups:
        return [sample]
    if sample not in _NARROWED or _NARROWED[sample][0] is not model:
        _NARROWED[sample] = model, _narrow_samples(model, sample)
    return _NARROWED[sample][1]


def _narrow_samples(model: Model, sample: Any) -> list[Any]:
    samples = []
    for g, ((group, _), pooled) in enumerate(zip(model.by_group, sample.by_group, strict=True)):
        cuts: dict[str, list[int]] = {item: [] for item in group.items}
        for row in group.thresholds.rows:
            cuts[group.parameters[row].lhs].append(group.parameters[row].rank)
        with naming_the_group(model, g):
            samples.append(pooled.narrowed(cuts))
    return samples


@contextmanager
def naming_the_group(model: Model, group: int) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        if not model.groups:
            raise
        raise DataError(f"Group {model.groups[group]}: {error}") from None


def unit_totals(sample: Sample, values_of: Callable[[int], Array]) -> Iterator[dict[int, Array]]:
    """Yield [unit, column] arrays by group, whose cross-products estimate the sums' covariances.

    `values_of(group)` has a line for each of its patterns or rows. Groups that are yielded
    apart were sampled independently.
    """
    if (design := design_of(sample)) is None:
        for g in range(len(sample.by_group)):
            counts = np.bincount(sample.by_group[g].person_lines)
            yield {g: values_of(g) * np.sqrt(counts)[:, None]}
        return
    assert sample.people
    members = sample.people.members()
    for groups in design.independent_sets(sample.people.groups):
        parts = [(members[g], sample.by_group[g].person_lines, values_of(g)) for g in groups]
        yield dict(zip(groups, design.totals(parts), strict=True))


def added_by_estimate(model: Model, totals: dict[int, Array]) -> tuple[Indices, Array]:
    """Add up columns that are by the groups' estimates. Return which estimates the sum is by."""
    held = np.unique(np.concatenate([model.by_group[g].indices for g in totals]))
    result = np.zeros((len(next(iter(totals.values()))), len(held)))
    for g, columns in totals.items():
        result[:, np.searchsorted(held, model.by_group[g].indices)] += columns
    return held, result


def gradient_covariance(
    model: Model, sample: Sample, gradients_of: Callable[[int], Array]
) -> Symmetric:
    """Return the sampling covariance of the people's summed gradients."""
    sums = [added_by_estimate(model, totals) for totals in unit_totals(sample, gradients_of)]
    blocks = Arrow([held for held, _ in sums], (columns.T @ columns for _, columns in sums))
    return blocks if sums[1:] else blocks.dense()


def sandwich(information: Symmetric, inverse: Array, meat: Symmetric) -> Array:
    if not isinstance(information, Arrow) or np.isnan(inverse.diagonal()).any():
        return np.asarray(inverse @ dense(meat) @ inverse)
    if information.shares_nothing and isinstance(meat, Arrow):
        breads = (inverse[np.ix_(held, held)] for held in meat.indices)
        return Arrow(
            meat.indices, (b @ m @ b for b, m in zip(breads, meat.blocks, strict=True))
        ).dense()
    covariance = information.solve(meat @ inverse)
    assert covariance is not None
    return (covariance + covariance.T) / 2
