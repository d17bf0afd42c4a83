"""Decides which of its logs a machine keeps on the remote, and in which volume.

A volume is one ref. It holds the logs of the attempts that began from its `start` until that of the next volume, so a
reader knows which one to fetch. It grows until it goes as a whole, but for the logs that must outlive it.
"""

import bisect
import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..attempt_records import EXCERPT

KEEP_DAYS = 14
MOST_VOLUMES = 6

_KEPT_FOR = KEEP_DAYS * 86400
_SPAN = _KEPT_FOR // 4  # A volume takes the logs of at most this many seconds,
_SHARES = 5  # and of this fraction of the budget.


class Log(NamedTuple):
    """Describes the shared output of one attempt that has ended."""

    token: str
    name: str
    """The name of the history that its chain goes into."""
    chain: str
    started: int
    ended: int
    size: int
    generation: int
    """How far `clear --forget` had got for that name when the attempt began."""


Volumes = Mapping[int, Sequence[Log]]
"""The logs of each volume, by its start."""


def volume_for(starts: Iterable[int], started: int) -> int | None:
    """Return the start of the volume that has the log of an attempt, if any volume can have it."""
    ordered = sorted(starts)
    return ordered[index - 1] if (index := bisect.bisect_right(ordered, started)) else None


def arranged(volumes: Volumes, new: Iterable[Log], budget: int, now: float, generations: Mapping[str, int]) -> Volumes:
    """Add new logs, and drop those that are forgotten, too old or over the budget."""
    grown = {start: list(logs) for start, logs in volumes.items()}
    for log in new:
        if log.size <= budget:
            grown.setdefault(_place_of(log, grown, budget), []).append(log)
    kept = {
        start: _unexpired([log for log in grown[start] if log.generation >= generations.get(log.name, 0)], now)
        for start in sorted(grown)
    }
    evicted = _evicted(kept, budget, now)
    kept = {start: [log for log in logs if log not in evicted] for start, logs in kept.items()}
    return _merged({start: logs for start, logs in kept.items() if logs})


def _weight(logs: Iterable[Log]) -> int:
    """Return what logs take of the budget. A tiny one counts for more, which bounds their number."""
    return sum(max(log.size, EXCERPT) for log in logs)


def _place_of(log: Log, volumes: Volumes, budget: int) -> int:
    if (start := volume_for(volumes, log.started)) is None:
        return log.started
    logs = volumes[start]
    is_latest = start == max(volumes) and log.started > start and all(log.started > other.started for other in logs)
    is_full = is_latest and (log.started - start >= _SPAN or _weight([*logs, log]) > budget / _SHARES)
    return log.started if is_full else start


def _unexpired(logs: Sequence[Log], now: float) -> list[Log]:
    """Let a volume expire whole. One that also has much younger logs keeps only those."""
    young = [log for log in logs if now - log.ended < _KEPT_FOR]
    return list(logs) if young and all(now - log.ended < _KEPT_FOR + _SPAN for log in logs) else young


def _evicted(volumes: Volumes, budget: int, now: float) -> set[Log]:
    """Choose the logs that make room: the oldest volumes go, but for the logs of each name's latest chain."""
    by_age = sorted((log for logs in volumes.values() for log in logs), key=lambda log: log.started)
    # A chain that a wrong clock has put into the future must not pass for the latest one alone.
    latest = {*{log.name: log.chain for log in by_age}.items()}
    latest |= {*{log.name: log.chain for log in by_age if log.started <= now + 1}.items()}
    total, evicted = _weight(by_age), set[Log]()
    for logs in volumes.values():
        if total <= budget:
            return evicted
        for log in logs:
            if (log.name, log.chain) not in latest and total > budget / 2:  # One volume may hold nearly all there is.
                evicted.add(log)
                total -= _weight([log])
    return evicted | _of_the_largest_names([log for log in by_age if log not in evicted], total - budget)


def _of_the_largest_names(by_age: Sequence[Log], surplus: int) -> set[Log]:
    """Choose logs of at least that weight, each the oldest of whichever name then takes most."""
    left: dict[str, collections.deque[Log]] = collections.defaultdict(collections.deque)
    for log in by_age:
        left[log.name].append(log)
    weights, evicted = {name: _weight(logs) for name, logs in left.items()}, set()
    while surplus > 0:
        evicted.add(log := left[max(weights, key=weights.__getitem__)].popleft())
        weights[log.name] -= _weight([log])
        surplus -= _weight([log])
    return evicted


def _merged(volumes: dict[int, list[Log]]) -> Volumes:
    """Join the smallest neighbours until few enough volumes are left. The newest is left alone, since it grows."""
    while len(volumes) > MOST_VOLUMES:
        starts = sorted(volumes)[:-1]
        pairs = zip(starts, starts[1:], strict=False)
        first, second = min(pairs, key=lambda pair: _weight(volumes[pair[0]]) + _weight(volumes[pair[1]]))
        volumes[first] += volumes.pop(second)
    return volumes
