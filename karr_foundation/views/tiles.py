"""Sums up each item of a fan-out as one tile."""

from collections.abc import Sequence
from typing import NamedTuple

from ..model.chain import Chain
from ..model.step import Step
from .chains import badge_word
from .steps import seconds_of_work

_MOST_TELLING_FIRST = ("failed", "stale", "asking", "running", "unfinished", "pending", "blocked", "done", "skipped")


class Tile(NamedTuple):
    """One item, as its most telling step shows it."""

    step: Step
    word: str
    seconds: float | None


def of_group(chain: Chain, group: Step, now: float, most: int | None) -> list[Tile]:
    """Return the tiles in the order of the items. If there are more than `most`, the least telling are left out."""
    items: dict[int, list[Step]] = {}
    for member in chain.members(group):
        items.setdefault(member.member.position, []).append(member)
    tiles = sorted((_of_item(chain, steps, now) for steps in items.values()), key=lambda tile: _rank(tile.word))
    return sorted(tiles[:most], key=lambda tile: tile.step.member.position)


def _of_item(chain: Chain, steps: Sequence[Step], now: float) -> Tile:
    word, step = min(((badge_word(chain, step), step) for step in steps), key=lambda pair: _rank(pair[0]))
    is_between_steps = word == "pending" and not chain.is_past and any(one.has_worked for one in steps)
    return Tile(step, "running" if is_between_steps else word, seconds_of_work(chain, steps, now))


def _rank(word: str) -> int:
    return _MOST_TELLING_FIRST.index(word)
