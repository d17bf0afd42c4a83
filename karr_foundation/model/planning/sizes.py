"""The limits on what a chain expands to. A small file can stand for a huge chain, through `defaults` and fan-outs."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ...documents.writer import dump, dump_json
from ...errors import KarrError
from ..environment import EnvValue

MAX_STEPS = 20_000
MAX_NEEDS = 500_000
MAX_TEXT = 64 * 2**20
MAX_VALUES = 2_000_000
MAX_STORED = 7 * 2**20
"""The most bytes in one stored step, header or job. A ref holds 8 MiB, and the rest is room for results."""
MAX_VARIABLES = 1_500_000
"""The most bytes in the parameters and one step's `env`. Linux gives a program 2 MiB for its whole environment."""

_WORST_ESCAPE = 12  # No character takes more bytes than this when it is stored.


class Size(NamedTuple):
    """How much a chain, or a part of one, holds."""

    steps: int = 0
    needs: int = 0
    text: int = 0
    values: int = 0

    @classmethod
    def of(cls, step: Any) -> "Size":
        """Measure one step, which need not have been checked."""
        needs = step.get("needs") if isinstance(step, Mapping) else None
        return cls(1, len(needs) if isinstance(needs, list) else 0, *_text_and_values(step))

    def plus(self, other: "Size", times: int = 1) -> "Size":
        return Size(*(own + added * times for own, added in zip(self, other, strict=True)))

    def excess(self) -> str | None:
        """Say which limit this passes, if it passes one."""
        if self.steps > MAX_STEPS:
            return f"it brings the chain to {self.steps:,} steps, but the limit is {MAX_STEPS:,}"
        if self.needs > MAX_NEEDS:
            return (
                f"it brings the chain to {self.needs:,} needs, but the limit is {MAX_NEEDS:,}. "
                "Let one step have the many needs, and have the others need that one"
            )
        if self.text > MAX_TEXT:
            return (
                f"it brings the chain to {self.text / 2**20:,.1f} MiB of text, but the limit is {MAX_TEXT >> 20} MiB. "
                "Each step holds a copy of its script and its defaults, so keep long text in a file"
            )
        if self.values > MAX_VALUES:
            return f"it brings the chain to {self.values:,} keys and values, but the limit is {MAX_VALUES:,}"
        return None


class Meter:
    """Adds up the parts of a chain while it is spelled out, so that the work stops as soon as a limit is passed."""

    def __init__(self) -> None:
        self._total = Size()

    def add(self, size: Size) -> None:
        """Count a part, or raise if the chain would then be too large."""
        if why := (total := self._total.plus(size)).excess():
            raise KarrError(why)
        self._total = total


def why_unstorable(fields: Mapping[str, Any], *, as_yaml: bool = True) -> str | None:
    """Say why a step, header or job does not fit into its ref or into the history, if it does not."""
    text, values = _text_and_values(fields)
    if (text + values * 10) * _WORST_ESCAPE <= MAX_STORED:
        return None
    if (size := max(len(dump_json(fields)), len(dump(fields)) if as_yaml else 0)) <= MAX_STORED:
        return None
    return (
        f"with its quotes, line breaks and other characters escaped it takes {size / 2**20:,.1f} MiB in the hub, "
        f"but the limit is {MAX_STORED >> 20} MiB; keep long text in a file"
    )


def variables_size(variables: Mapping[str, EnvValue]) -> int:
    """Return the bytes that an environment takes, with a pointer and two separators for each variable."""
    texts: Iterable[str] = (
        value if isinstance(value, str) else value.get("expand", "") for value in variables.values()
    )
    return len("".join([*variables, *texts]).encode(errors="replace")) + 10 * len(variables)


def why_too_many_variables(size: int, what: str) -> str | None:
    """Say that `what` takes too much of a command's environment, if it does."""
    if size <= MAX_VARIABLES:
        return None
    return f"{what} take {size:,} bytes as variables, but the limit is {MAX_VARIABLES:,}; put long values in a file"


def _text_and_values(value: Any) -> tuple[int, int]:
    """Count the characters in a value, and its keys and values."""
    text, values, queue = 0, 0, [value]
    while queue:
        values += 1
        if isinstance(item := queue.pop(), str):
            text += len(item)
        elif isinstance(item, dict):
            queue += [*item, *item.values()]
        elif isinstance(item, (list, tuple)):
            queue += item
    return text, values
