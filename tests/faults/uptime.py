"""When each machine of a fault run was struck, and how long the manual's bounds are under the run's settings."""

import collections
import math
import time
from dataclasses import dataclass, field
from typing import NamedTuple

MACHINES = tuple(f"machine{number}" for number in range(4))
NOTIFIER = MACHINES[0]
STRICT = MACHINES[1]  # It alone has `trust`, so it alone verifies chains and approvals.
BUSY_WORKER = MACHINES[2]  # It works alone: a tick beside it would run its canary, and so hide that it has stalled.
WORKERS = MACHINES[2:]
LIMITED_WORKER, JOBS = MACHINES[3], 8  # The hub knows this worker's `--jobs`, and so when it has no free slot.
SLACKS = (10, 15, 20, 30, 60)  # Each divides a minute, so that a schedule can have it as its period.
_ON_THE_MACHINE = {"kill", "term", "freeze", "sleep", "slow_clock", "full_disk"}  # All else concerns the hub.
_GITS_PER_SLACK = 600  # A computer on which fewer git commands fit into the slack, one after another, is overloaded.
_GAUGED = 8  # That is judged by this many commands.


class Bounds(NamedTuple):
    """The bounds under "Work runs, or somebody is told", in seconds. Cron pauses for a lease at most."""

    lease: int
    slack: int
    """What a loaded computer may add to each bound. It is also the time from one canary's start to the next."""

    @property
    def stuck_after(self):
        return 2 * self.lease

    @property
    def at_once(self):
        return 2 * self.lease + self.slack

    @property
    def confirmed(self):
        """The manual's two minutes are a quarter of `stuck_after`, if that is less."""
        return self.stuck_after / 4 + self.at_once

    @property
    def stuck(self):
        return self.stuck_after + self.confirmed

    @property
    def unrenewed(self):
        return self.lease + self.stuck

    @property
    def trouble(self):
        """A worker tells at its first failure after `stuck_after`, and its pauses double."""
        return self.stuck_after + _longest_pause(self.stuck_after) + self.slack


@dataclass
class Strike:
    """The time for which a fault has lain on some machines. One that takes the remote away lies on all."""

    kind: str
    machines: tuple = MACHINES
    begin: float = field(default_factory=time.time)
    end: float = math.inf

    def lift(self):
        self.end = min(self.end, time.time())


class Uptime:
    """Says when a machine was up: with the remote in reach, not struck, and past the pause that follows a fault."""

    def __init__(self, bounds):
        self.bounds, self.strikes = bounds, []
        self.overloads = []
        """Each (begin, end) that does not count. Of a time in which the computer is twice too slow, that is half."""
        self._gauged = collections.deque(maxlen=_GAUGED)

    def gauge(self, begin, end):
        """Take in when a plain git command of the harness has begun and ended."""
        interval = end - (self._gauged[-1][1] if self._gauged else begin)
        self._gauged.append((begin, end))
        mean = sum(last - first for first, last in self._gauged) / _GAUGED
        if (slowdown := mean * _GITS_PER_SLACK / self.bounds.slack) > 1:
            self.overloads.append((end - interval + interval / slowdown, end))

    def strike(self, kind, *machines):
        self.strikes.append(Strike(kind, machines or MACHINES))
        return self.strikes[-1]

    def lying_on(self, machine):
        """The kinds of the faults that have not been lifted."""
        return {strike.kind for strike in self.strikes if machine in strike.machines and strike.end == math.inf}

    def downs(self, machine):
        """Each (begin, end) of a time in which the machine was not up, in order.

        After a fault, a machine gets a lease for its claims or its cron. A worker also gets the rest of its pause,
        which has grown with all the faults in a row.
        """
        downs = []
        for begin, end in sorted((s.begin, s.end) for s in self.strikes if machine in s.machines):
            begin, last = downs.pop() if downs and begin <= downs[-1][1] else (begin, 0)
            pause = 0 if machine == NOTIFIER else _longest_pause(end - begin)
            downs.append((begin, max(last, end + pause + self.bounds.lease)))
        return downs

    def was_up(self, machine, begin, end):
        return not _overlaps(self.downs(machine), begin, end)

    def has_lived(self, machine, begin, end):
        """Say whether the machine's worker has lived and could write, whatever the hub did. It has a lease to boot."""
        local = (s for s in self.strikes if machine in s.machines and s.kind in _ON_THE_MACHINE)
        return not _overlaps([(s.begin, s.end + self.bounds.lease) for s in local], begin, end)

    def was_overloaded(self, begin, end):
        return _overlaps(self.overloads, begin, end)

    def deadline(self, since, seconds, excused=()):
        """Return the moment at which the machine with `notify` has been up for that many seconds since then.

        The time within each `excused` (begin, end) does not count either.
        """
        return _after(since, seconds, sorted([*self.downs(NOTIFIER), *self.overloads, *excused]))

    def own_deadline(self, since, seconds):
        """Return the same for what a machine must do by itself, which only an overload puts off."""
        return _after(since, seconds, self.overloads)


def _after(since, seconds, downs):
    for begin, end in downs:
        if begin >= since + seconds:
            break
        seconds, since = seconds - max(0, begin - since), max(since, end)
    return since + seconds


def _overlaps(spans, begin, end):
    return any(first < end and begin < last for first, last in spans)


def _longest_pause(seconds):
    """Return the longest pause that a worker makes after it has failed for so long."""
    return 1.25 * min(60, seconds + 1)
