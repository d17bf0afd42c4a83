"""Remembers what each signed approval was about when `questions` last showed it in this clone."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from . import state

_FILE = "shown.json"
_MOST = 1000


def note(folder: Path, subjects: Mapping[int, str]) -> None:
    """Store the subject of each of these questions, by number. A clone that cannot be written to remembers nothing."""
    if subjects:
        with contextlib.suppress(OSError), state.editing(folder / _FILE) as shown:
            shown.update({str(number): subject for number, subject in subjects.items()})
            for oldest in sorted(shown, key=lambda number: (len(number), number))[:-_MOST]:
                del shown[oldest]


def recall(folder: Path, number: int) -> str | None:
    return str(state.read(folder / _FILE).get(str(number)) or "") or None
