"""Several recordings of one configuration and commit are one sample, whatever their files are called."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

from layerbook.model.configuration import Configuration
from layerbook.model.facts import Facts

Item = TypeVar("Item")

_SAME_WORK = 0.1


class Recording(NamedTuple):
    """What decides whether two runs are repeats."""

    path: str
    facts: Facts
    basis: str
    layer_count: int
    flops: float | None

    @property
    def version(self) -> Hashable:
        """Without a commit, only a date or a folder says that two recordings are of the same code on one machine."""
        commit, date, baseline = (
            self.facts[name].value if name in self.facts else None for name in ("commit", "date", "baseline")
        )
        when = commit or (date, self.path.rpartition("/")[0])
        return Configuration.of(self.facts), self.basis, when, None if baseline == self.path else baseline

    def does_the_same(self, other: Recording) -> bool:
        """Facts may leave out what sets two runs apart, such as the length of their inputs."""
        amounts = ((self.layer_count, other.layer_count), (self.flops or 0, other.flops or 0))
        return all(abs(one - two) <= _SAME_WORK * max(one, two) for one, two in amounts)


def group_repeats(items: Iterable[Item], describe: Callable[[Item], Recording]) -> list[list[Item]]:
    """In the order of each group's first item."""
    groups: list[list[Item]] = []
    by_version: dict[Hashable, list[tuple[Recording, list[Item]]]] = {}
    for item in items:
        recording = describe(item)
        known = by_version.setdefault(recording.version, [])
        group = next((group for first, group in known if first.does_the_same(recording)), None)
        if group is None:
            known.append((recording, group := []))
            groups.append(group)
        group.append(item)
    return groups


def median_first(repeats: list[Item], time_us: Callable[[Item], float]) -> list[Item]:
    """The one with the median time stands for them all, so that its parts add up to what is shown."""
    by_time = sorted(repeats, key=time_us)
    return [by_time.pop((len(by_time) - 1) // 2), *by_time]
