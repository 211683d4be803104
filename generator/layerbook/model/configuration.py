"""What was run, on what, and how. Runs of one configuration should take the same time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from layerbook.model.facts import Facts, Value


class Configuration(NamedTuple):
    """Each field is a fact, or None where that is unknown.

    The properties blank some fields. They serve as keys that group runs, and as the words that label a group.
    """

    model: Value | None = None
    framework: Value | None = None
    device: Value | None = None
    batch_size: Value | None = None
    precision: Value | None = None
    variant: Value | None = None
    rank: Value | None = None
    world_size: Value | None = None

    @classmethod
    def of(cls, facts: Facts) -> Configuration:
        return cls(*(facts[name].value if name in facts else None for name in cls._fields))

    @property
    def at_any_batch(self) -> Configuration:
        """What the runs of a batch sweep share."""
        return self._replace(batch_size=None)

    @property
    def on_any_device(self) -> Configuration:
        return self._replace(device=None)

    @property
    def in_any_variant(self) -> Configuration:
        """What a baseline shares with other ways to do the same job."""
        return self._replace(framework=None, precision=None, variant=None)

    @property
    def of_any_model(self) -> Configuration:
        """What runs must share to be ranked by speed."""
        return self.in_any_variant._replace(model=None)

    @property
    def setting(self) -> Configuration:
        """What is left to say where the model, the device and the batch size are shown already."""
        return self._replace(model=None, device=None, batch_size=None)

    @property
    def conditions(self) -> dict[str, Value | None]:
        """The facts that change a run's time though its code is the same. A comparison warns where they differ."""
        return {
            "device": self.device,
            "batch_size": self.batch_size,
            "precision": self.precision,
            "framework": self.framework,
            "world_size": self.world_size,
        }

    @property
    def title(self) -> str:
        """`ResNet-50 · fused · Tesla T4 · batch 8`."""
        rest = Configuration(device=self.device, batch_size=self.batch_size, rank=self.rank, world_size=self.world_size)
        return joined([self.model, self.variant, rest.words])

    @property
    def words(self) -> str:
        """`Tesla T4 · batch 8 · fp16`."""
        patterns = {"batch_size": "batch {}", "rank": "rank {}", "world_size": "{} ranks"}
        known = {name: value for name, value in self._asdict().items() if value is not None}
        return joined(patterns.get(name, "{}").format(value) for name, value in known.items())

    @property
    def sort_key(self) -> tuple[str | float, ...]:
        """Batch sizes and ranks go last, and by number, so that the runs of a sweep stand together."""
        texts = (str(value or "") for value in (self.framework, self.device, self.precision, self.variant))
        numbers = (float(value or 0) for value in (self.world_size, self.batch_size, self.rank))
        return (str(self.model).casefold(), *texts, *numbers)


def differences(configurations: list[Configuration]) -> list[Configuration]:
    """Each with only the fields in which they are not all the same."""
    varies = [len(set(values)) > 1 for values in zip(*configurations, strict=True)]
    return [
        Configuration(*(value if kept else None for value, kept in zip(one, varies, strict=True)))
        for one in configurations
    ]


def joined(parts: Iterable[Value | None]) -> str:
    return " · ".join(str(part) for part in parts if part)
