"""Recognize a missing code from one column alone: by its label, or by its distance from the rest.

`strays.py` has the checks that pool the items of a rating scale.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aqcfa.data.cells import BLANKS, Value, normalize_text
from aqcfa.data.columns import Column
from aqcfa.data.encoders import Encoder

LABELLED = "Some categories are labelled as a non-response"
DISTANT = "Some values are customary missing codes, and lie apart from the rest of their column"
DECLARED_ELSEWHERE = "Some values are missing codes of other columns"

# "Not sure", "undecided" and "does not apply" are absent: they are also points of a scale.
_NONRESPONSE = re.compile(
    r"""(i\ )?(do\ ?n[o']?t\ know|can\ ?n?[o']?t\ (say|choose|tell|answer))
    |dk|d\.k|dk/na|n/a|n\.a|na
    |(i\ )?(would\ |'d\ )?(prefers?|rather)\ not\ (to\ )?(say|answer|respond|disclose)
    |(refused?|refusal|declined?)(\ to\ (say|answer|respond|state))?
    |no\ (answer|response|reply|data)|non-?\ ?response|inapplicable|iap
    |not\ (applicable|answered|asked|ascertained|available|reached|stated|administered)
    |(system\ |user\ )?missing(\ (value|data))?|(valid\ |legitimate\ )?skip(ped)?|omitted|invalid
    |weiss\ (ich\ )?nicht|keine\ (angabe|antwort)|verweigert
    |(je\ )?ne\ sai[st]\ pas|nsp|refus|sans\ réponse
    |no\ s[eé]|no\ sabe|no\ contesta|no\ responde|ns/nc|non\ s[ao]|non\ risponde
    |não\ s(ei|abe)|não\ respondeu|weet\ (ik\ )?niet|geen\ antwoord|bilmiyorum|cevap\ yok""",
    re.VERBOSE,
)
_CODE_PREFIX = re.compile(r"^[\[(]?-?\d+[\]).:=]* ?")
_REMARK = re.compile(r"(?<=\S) ?[(\[].*[)\]]$")  # as in "Refused (volunteered)"
_CUSTOMARY = re.compile(r"-[1-9]|[7-9]|-?(9+[4-9]|([6-8])\2+)")
_LONG_NINES = [sign * (10.0**digits - 1) for digits in range(2, 10) for sign in (-1, 1)]
_MIN_STEPS = 3  # between a code and the nearest valid value
_MIN_ROW_STEPS = 12  # that distance times the rows that have the most frequent such code
_STEP_WINDOW = 6  # the distinct values over which a step is averaged
_MIN_POSITIVE_RATIO = 20  # a centred variable does not run from -1 to 20


@lru_cache(maxsize=1024)
def is_nonresponse(label: str) -> bool:
    """Say whether a label, or each part of one such as "Don't know / Refused", means missing."""
    text = normalize_text(label).replace("\u2019", "'").replace("_", " ")
    text = _REMARK.sub("", _CODE_PREFIX.sub("", text)).strip("()[]<>. ")
    parts = re.split(r" ?[/,;] ?| or ", text)
    return bool(_NONRESPONSE.fullmatch(text)) or all(map(_NONRESPONSE.fullmatch, parts))


def find_nonresponses(column: Column, encoder: Encoder) -> list[Any]:
    """Return the undeclared cells whose text or value label means a non-response."""
    if column.is_numeric and not column.labels:
        return []
    return [
        cell
        for cell, value in zip(column.cells, column.parse(encoder.number_format), strict=True)
        if value not in encoder.missing
        and value not in BLANKS
        and (isinstance(value, str) or value in column.labels)
        and is_nonresponse(column.labels.get(value, str(cell)))
    ]


def find_distant_codes(numbers: NDArray[np.float64], is_nominal: bool = False) -> list[float]:
    """Return the customary codes, such as -9999 or 99, that lie apart from the other `numbers`.

    A step is the mean distance between the outermost valid values. A code is suspect if it lies
    several steps beyond them and is repeated, if it lies farther from them than they range, or if
    it is the only kind of negative value.

    Args:
        numbers: By row, with NaN for a missing one.
        is_nominal: The numbers name groups or clusters, where a 9 after 1 and 2 is no evidence.
    """

    def is_customary(number: float) -> bool:
        return bool(_CUSTOMARY.fullmatch(f"{number:.15g}")) and not (is_nominal and 0 < number < 97)

    if not len(numbers) or not any(is_customary(f.reduce(numbers)) for f in (np.fmin, np.fmax)):
        return []
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    start, stop = 0, len(values)
    while stop - start > 2 and is_customary(values[start]):
        start += 1
    while stop - start > 2 and is_customary(values[stop - 1]):
        stop -= 1
    core_range = values[stop - 1] - values[start]
    suspects: set[float] = set()
    for sign, first in (1, stop), (-1, len(values) - start):
        outward = sign * values[::sign]
        for index in range(first, len(values)):
            inner = outward[max(index - _STEP_WINDOW, 0) : index]
            gap = outward[index] - inner[-1]
            steps = gap * (len(inner) - 1) / (inner[-1] - inner[0])
            row_count = counts[::sign][index:].max()
            is_repeated = row_count > 1 and row_count * steps >= _MIN_ROW_STEPS
            is_repeated &= gap > 2 * (inner[-1] - inner[-2])  # unlike doses of 2, 4 and 8
            is_far = gap > core_range and abs(outward[index]) > 9
            if steps >= _MIN_STEPS and (is_repeated or is_far):
                suspects.update((sign * outward[index:]).tolist())
                break
    has_only_negative_codes = values[0] < 0 <= values[start]
    if has_only_negative_codes and (
        values[0] < -9 or values[stop - 1] >= -values[0] * _MIN_POSITIVE_RATIO
    ):
        suspects.update(values[values < 0].tolist())
    return sorted(suspects)


def find_outer_codes(numbers: NDArray[np.float64], codes: Collection[Value]) -> list[float]:
    """Return the `codes` that lie beyond all the other `numbers`, whether they occur or not.

    A code of the items may be a valid value elsewhere, as an age of 9 is among ages from 6 to 12.
    """
    candidates = sorted(code for code in codes if not isinstance(code, str) and np.isfinite(code))
    if not candidates:
        return []
    others = numbers[~np.isin(numbers, candidates) & np.isfinite(numbers)]
    low = others.min(initial=np.inf)
    high = others.max(initial=-np.inf)
    return [code for code in candidates if not low <= code <= high]


def list_distant_nines(numbers: NDArray[np.float64]) -> list[float]:
    """Return the codes of nines that a new row cannot have beside these fitted `numbers`."""
    low = np.nanmin(numbers)
    high = np.nanmax(numbers)
    margin = _MIN_STEPS * (high - low)
    return [
        code for code in _LONG_NINES if code < 0 <= low or not low - margin <= code <= high + margin
    ]
