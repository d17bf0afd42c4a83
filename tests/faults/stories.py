"""The faults of a fault run that need a chain of their own, because chance would seldom bring them about."""

import itertools
import time

from tests.faults.person import FORGERY, LATE
from tests.faults.uptime import STRICT
from tests.support.fleet import HUB


class Stories:
    """Each fault is a method, which says whether it has begun. One of each kind goes on at a time."""

    def __init__(self, machines, operator, timers, trace):
        self._machines, self._operator, self._timers, self._trace = machines, operator, timers, trace
        self._uptime, self._bounds = machines.uptime, machines.uptime.bounds
        self._numbers, self._going = itertools.count(), set()

    def late_result(self):
        """A machine is cut off until its step's clean-up has started elsewhere. Then that step succeeds after all."""

        def story(gate):
            work, later, tidy = steps = self._operator.plans.bracketed(gate)
            if not (self._operator.plan_aside(LATE, steps) and (tick := (yield from self._start_of(work)))):
                return
            host = next((host for host, record, _ in self._machines.running.values() if record is tick), None)
            if not host:
                return
            host.wire.cut()
            strike = self._uptime.strike("late_result", host.name)
            yield from self._start_of(tidy)
            gate.unlink()
            host.wire.reconnect()
            strike.lift()
            yield from self._until(lambda: self._state(LATE, later) != "pending")

        return self._begin(LATE, story)

    def drop(self):
        """A person clears a chain while its step runs, so that the clean-up which it owes is dropped."""

        def story(gate):
            work, *_ = steps = self._operator.plans.bracketed(gate)
            if self._operator.plan_aside(LATE, steps) and (yield from self._start_of(work)):
                self._operator.command(LATE, "clear", "--force")

        return self._begin(LATE, story)

    def forgery(self):
        """A pusher changes a pending step of a signed chain. Only the machine that checks signatures may take it."""

        def story(gate):
            first, target = steps = self._operator.plans.forgeable(gate)
            if self._operator.plan_aside(FORGERY, steps) and (yield from self._start_of(first)):
                self._machines.fleet.remote.edit(f"{HUB}chains/{FORGERY}/step/{target['id']}", "never", "indeed")
                gate.unlink()
                yield from self._until(lambda: self._state(FORGERY, first) != "running")
                ticks = len(self._machines.ticks)
                yield from self._until(lambda: self._has_ticked_twice(ticks) or self._tick_of(target))
            while not self._operator.command(FORGERY, "clear", "--force"):
                yield

        return self._begin(FORGERY, story)

    def _begin(self, name, story):
        def with_a_gate():
            (gate := self._machines.fleet.root / f"story{next(self._numbers)}").touch()
            yield from story(gate)
            gate.unlink(missing_ok=True)
            self._going.remove(name)

        if is_free := name not in self._going:
            self._going.add(name)
            self._timers.follow(with_a_gate())
        return is_free

    def _until(self, condition):
        """Wait for a condition, but not for ever, since another fault may have come between."""
        limit = time.monotonic() + self._bounds.at_once
        while not (found := condition()) and time.monotonic() < limit:
            yield
        return found

    def _start_of(self, step):
        return (yield from self._until(lambda: self._tick_of(step)))

    def _tick_of(self, step):
        starts = (text.split() for _, text in reversed(self._trace) if text.startswith("start"))
        return next((self._machines.ticks[int(words[4])] for words in starts if words[2] == step["id"]), None)

    def _state(self, name, step):
        self._operator.hub.reload()
        return (found := self._operator.hub.chain(name).steps.get(step["id"])) and found.state

    def _has_ticked_twice(self, since):
        return sum(tick.machine == STRICT for tick in self._machines.ticks[since:]) > 1
