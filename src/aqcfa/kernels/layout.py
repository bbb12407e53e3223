"""The model as the kernels see it.

The log posterior of a response pattern is a sum of *terms*: one for each item, and one for
each factor's share of the normal prior. A term depends on the factors through a single
*shift*, `slopes . factors`. Its *level* is the last factor with a slope, and terms are sorted
by level. A *slot* is one number that a term reads: a slope, or the cut below or above the
pattern's answer.

The levels are a *trunk* and then *branches*, which are independent given the trunk. A level's
*lineage* is the trunk and its branch down to it. Arrays over factors or axes that belong to one
term or level run along its lineage, by *depth*. Without branches, depth and level are the same.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

PROBIT, LOGIT, LOGLOG, CLOGLOG, PRIOR = range(5)

# A slot's role is the factor that it is the slope of, or one of these plus `CUT`.
LOWER, UPPER = 0, 1
CUT = -2

MISSING = -1
# Stands in for an infinite cut, so that no product is infinity times zero.
FAR = 1e15


class Layout(NamedTuple):
    link: NDArray[np.intp]  # by term
    level: NDArray[np.intp]  # by term
    item: NDArray[np.intp]  # by term: its column of the answers
    first_term: NDArray[np.intp]  # by level, and one past the last
    first_slot: NDArray[np.intp]  # by term, and one past the last
    role: NDArray[np.intp]  # by slot
    # By slot: where it reads the values. A cut's slot reads that far plus the answer.
    position: NDArray[np.intp]
    depth: NDArray[np.intp]  # by level
    lineage: NDArray[np.intp]  # [level, depth]
    end: NDArray[np.intp]  # by level: one past the last level below it
    branches: NDArray[np.intp]  # the first level of each, and one past the last
    # By term: where its item's regression on the pattern's regressors begins, which moves its cuts.
    regression: NDArray[np.intp]


# The values begin with the two infinite cuts, which a missing answer lies between.
OPEN_CUTS = (-FAR, FAR)
