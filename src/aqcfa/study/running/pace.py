"""How far a run is, and how long the rest will take."""

from collections import Counter, defaultdict
from collections.abc import Mapping

_ENOUGH_TO_TELL = 3


class Pace:
    """Jobs of different rules take very different times, so each counts by its rule's mean."""

    def __init__(self, jobs: Mapping[str, int], now: float) -> None:
        self.jobs, self.done = Counter(jobs), Counter[str]()
        self.began = now
        self._running: dict[int, tuple[str, float]] = {}
        self._seconds: dict[str, float] = defaultdict(float)

    def start(self, job: int, rule: str, now: float) -> None:
        self._running[job] = rule, now

    def finish(self, job: int, now: float) -> None:
        if job in self._running:
            rule, started = self._running.pop(job)
            self.done[rule] += 1
            self._seconds[rule] += now - started

    def seconds_left(self, now: float) -> float | None:
        """Return nothing until some jobs of the commonest rule have shown what they take."""
        rule, count = self.jobs.most_common(1)[0]
        spent = sum(self._seconds.values())
        if self.done[rule] < min(count, _ENOUGH_TO_TELL) or not spent:
            return None
        means = {rule: self._seconds[rule] / count for rule, count in self.done.items()}
        # The rules that come last only sum up, and are among the quick ones.
        means = dict.fromkeys(self.jobs, min(means.values())) | means
        under_way = sum(min(now - since, means[rule]) for rule, since in self._running.values())
        left = sum(means[rule] * count for rule, count in (self.jobs - self.done).items())
        return (now - self.began) * (left - under_way) / (spent + under_way)

    def account(self, now: float) -> str:
        counts = f"{self.done.total():,} of {self.jobs.total():,} jobs done"
        if self.done == self.jobs:
            return f"{counts} in {duration(now - self.began)}"
        if (left := self.seconds_left(now)) is None:
            return counts
        return f"{counts}, {'under a minute' if left < 60 else f'about {duration(left)}'} left"


def duration(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min" if seconds >= 60 else f"{seconds:.0f} s"
