"""Write simulated data sets."""

import logging
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from aqcfa.study.design.conditions import GROUP
from aqcfa.study.simulation.drawing import NO_ANSWER, draw
from aqcfa.study.storage.blocks import complete_block
from aqcfa.study.storage.series import DataSeries

logger = logging.getLogger(__name__)


def data_set(series: DataSeries, replication: int) -> pa.Table:
    population = series.condition.population
    answers, factors, groups = draw(series.condition, series.seed, replication)
    by_item = zip(population.items, answers.T, strict=True)
    columns = {item: pa.array(column, mask=column == NO_ANSWER) for item, column in by_item}
    for name in population.covariates:
        assert factors is not None
        f = population.factors.index(name)
        spreads = np.array(
            [group.spreads[f] if group.spreads else 1.0 for group in population.groups]
        )
        # Rounding keeps a stored data set the same on every machine.
        columns[name] = pa.array((factors[:, f] * spreads[groups]).round(6))
    return pa.table(columns | ({GROUP: pa.array(groups + 1)} if population.later_groups else {}))


def generate_block(series: DataSeries, manifest: Path, replace: bool = False) -> None:
    complete_block(series, manifest, partial(data_set, series), replace)
    logger.info("The data sets of %s", series.settings)
