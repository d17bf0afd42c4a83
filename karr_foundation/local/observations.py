"""Measures how long this clone has itself known something, on the monotonic clock. No wall clock is used."""

import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from . import identity, state

_FILE = "observations.json"
_REWRITTEN_AFTER = 60
# Such a scope is one of these words, a space, and the name of a chain or of a job.
_OF_A_CHAIN, _OF_A_JOB = ("chain", "ready", "alerts", "going", "clean-ups"), ("queue",)


def observe(folder: Path, scope: str, keys: Collection[str]) -> dict[str, float]:
    """Note that `keys` are all that `scope` holds now, and return for how many seconds each has been known.

    The file is rewritten when the keys change, and otherwise once a minute. A reboot loses the time since
    the last write, so an age can be too low but never too high.
    """
    known = state.read(folder / _FILE).get(scope)
    if not keys and not known:
        return {}
    if isinstance(known, dict) and state.section(known, "ages").keys() == set(keys) and _is_recent(folder, known):
        return _ages(folder, known, keys)
    with state.editing(folder / _FILE) as content:
        ages = _ages(folder, state.section(content, scope), keys)
        content[scope] = {"clock": identity.clock(folder), "at": time.monotonic(), "ages": ages}
        if not ages:
            del content[scope]
    return ages


def forget_other_names(folder: Path, chains: Collection[str], jobs: Collection[str]) -> None:
    """Drop the scopes of all chains and jobs but these, since nobody observes one again once it has gone."""
    present = dict.fromkeys(_OF_A_CHAIN, chains) | dict.fromkeys(_OF_A_JOB, jobs)
    words = (scope.partition(" ") for scope in state.read(folder / _FILE))
    if gone := [f"{kind} {name}" for kind, _, name in words if kind in present and name and name not in present[kind]]:
        with state.editing(folder / _FILE) as content:
            for scope in gone:
                content.pop(scope, None)


def migrate(folder: Path) -> None:
    """Take over `sightings.json`, in which release 0.1 kept when it first saw each claim."""
    if old := state.read(folder / "sightings.json"):
        now = time.monotonic()
        with state.editing(folder / _FILE) as content:
            for scope, seen in ((scope, state.section(old, scope)) for scope in list(old)):
                if ages := {key: max(0, now - (state.number(seen, key) or now)) for key in seen}:
                    content.setdefault(scope, {"clock": identity.clock(folder), "at": now, "ages": ages})
        (folder / "sightings.json").unlink(missing_ok=True)


def recall(folder: Path, scope: str, keys: Collection[str]) -> dict[str, float]:
    """Return what `observe` would, and write nothing."""
    return _ages(folder, state.section(state.read(folder / _FILE), scope), keys) if keys else {}


def _ages(folder: Path, known: dict[str, Any], keys: Collection[str]) -> dict[str, float]:
    ages, elapsed = state.section(known, "ages"), _elapsed(folder, known) or 0
    return {key: state.number(ages, key) + elapsed if key in ages else 0 for key in keys}


def _is_recent(folder: Path, known: dict[str, Any]) -> bool:
    elapsed = _elapsed(folder, known)
    return elapsed is not None and elapsed < _REWRITTEN_AFTER


def _elapsed(folder: Path, known: dict[str, Any]) -> float | None:
    """Return the seconds since the scope was stored, or None if that was on another monotonic clock."""
    elapsed = time.monotonic() - state.number(known, "at")
    return elapsed if known and elapsed >= 0 and known.get("clock") == identity.clock(folder) else None
