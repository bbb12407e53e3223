"""A publication's few findings. Its claims overlap, so a tally of them would overstate."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aqcfa.display.words import counted, listed
from aqcfa.study.design.claims import Claims
from aqcfa.study.performance.verdicts import (
    AGREES,
    DIFFERS,
    INCONCLUSIVE,
    NOT_COVERED,
    PARTLY,
    Finding,
    Judgement,
    theme_verdict,
)

_THIS_STUDY = {verdict: f"This study {verdict}" for verdict in (AGREES, PARTLY, DIFFERS)}
_THIS_STUDY[INCONCLUSIVE] = "This study is inconclusive"


class JudgedTheme(NamedTuple):
    name: str
    says: str
    note: str
    verdict: str
    numbers: dict[str, list[int]]  # of its claims, by their verdict
    headlines: list[Finding]


def themes(claims: Claims, judgements: Sequence[Judgement]) -> list[JudgedTheme]:
    judged = []
    for name, theme in claims.themes.items():
        members = [one for one in judgements if one.claim.theme == name]
        headlines = [
            f for one in members for f in one.findings if f.check.headline and len(f.cells)
        ]
        verdict, numbers = theme_verdict(members), _numbers(members)
        judged.append(JudgedTheme(name, theme.says, theme.note, verdict, numbers, headlines))
    return judged


def against_the_paper(claims: Claims, judgements: Sequence[Judgement]) -> Iterator[str]:
    if all(one.verdict == NOT_COVERED for one in judgements):
        yield f"This design decides none of the paper's {counted(len(judgements), 'claim')}."
    elif not claims.themes:
        verdicts = (f"{name}: {listed(those)}" for name, those in _numbers(judgements).items())
        yield f"The paper's claims, by verdict. {'; '.join(verdicts).capitalize()}."
    else:
        for theme in themes(claims, judgements):
            if theme.verdict != NOT_COVERED:
                yield f"{theme.name}, in the paper: {theme.says} {_THIS_STUDY[theme.verdict]}."


def _numbers(judgements: Sequence[Judgement]) -> dict[str, list[int]]:
    return {
        verdict: numbers
        for verdict in (AGREES, DIFFERS, INCONCLUSIVE, NOT_COVERED)
        if (numbers := [one.number for one in judgements if one.verdict == verdict])
    }
