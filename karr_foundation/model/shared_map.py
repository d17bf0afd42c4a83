"""A mapping that never changes, and whose changed copies are cheap."""

import math
from collections.abc import Collection, Iterator, Mapping, ValuesView
from typing import TypeVar

V = TypeVar("V")


class SharedMap(Mapping[str, V]):
    """Copies share one large base, and each holds only its differences from that. None is not a value.

    Each claim makes a new snapshot. Copying its 10,000 steps each time would make a run quadratic.
    """

    def __init__(self, base: Mapping[str, V], differences: Mapping[str, V | None] = {}) -> None:
        """The caller must not change either mapping afterwards. None in `differences` hides a key of the base."""
        self._base = base
        self._differences = differences

    def changed(self, changes: Mapping[str, V | None]) -> "SharedMap[V]":
        """Return a copy with these values; None removes a key."""
        differences = {**self._differences, **changes}
        if len(differences) <= math.isqrt(len(self._base)):
            return SharedMap(self._base, differences)
        return SharedMap(SharedMap(self._base, differences)._merged())

    def values(self) -> ValuesView[V]:
        """Return the values without looking each key up, as `Mapping` would."""
        return self._merged().values()

    def _merged(self) -> Mapping[str, V]:
        if not self._differences:
            return self._base
        return {key: value for key, value in {**self._base, **self._differences}.items() if value is not None}

    def added_since(self, older: "SharedMap[V]") -> list[str]:
        """Return the keys that `older` lacks. That is quick while the two share their base."""
        related = older._base is self._base
        suspects: Collection[str] = {**older._differences, **self._differences} if related else self
        return [key for key in suspects if key in self and key not in older]

    def __getitem__(self, key: str) -> V:
        value = self._differences[key] if key in self._differences else self._base[key]
        if value is None:
            raise KeyError(key)
        return value

    def __contains__(self, key: object) -> bool:
        if isinstance(key, str) and key in self._differences:
            return self._differences[key] is not None
        return key in self._base

    def __iter__(self) -> Iterator[str]:
        return iter(self._merged())

    def __len__(self) -> int:
        gained = sum((value is not None) - (key in self._base) for key, value in self._differences.items())
        return len(self._base) + gained
