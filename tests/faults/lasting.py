"""The faults of a fault run that do not pass by themselves.

Each is mended once it has been told, or else well after its bound. So a wide bound costs time only where it is broken.
"""

import functools
import json
import subprocess
import time

from tests.faults import processes
from tests.faults.evidence import alerts_in
from tests.faults.person import LONG
from tests.faults.plans import CANARIES, INNER, JOB, JOB_PERIOD, JOB_STEP
from tests.faults.progress_check import is_own_trouble
from tests.faults.uptime import NOTIFIER
from tests.support.fleet import HUB


class LastingFaults:
    """Each fault is a method, which says whether it has found something to strike."""

    def __init__(self, machines, operator, dice, timers, trace):
        self._machines, self._operator, self._dice, self._timers, self._trace = machines, operator, dice, timers, trace
        self._remote, self._uptime, self._bounds = machines.fleet.remote, machines.uptime, machines.uptime.bounds
        self.chains = set()
        """The names of the chains that a fault is holding up."""
        self.erased = set()
        """The ids of the chains whose history was deleted."""

    def job_lock(self):
        """The lock on the job's ref stays until the canaries have shown that they go on beside it."""
        if not (lock := self._lock(f"{HUB}jobs/{JOB}")):
            return False
        since = time.time() + JOB_PERIOD
        is_told = self._hears(lambda alert: (alert["event"], alert["name"]) == ("job_blocked", JOB))
        limit = 2 * JOB_PERIOD + self._bounds.confirmed + self._bounds.slack
        self._mend(lambda: is_told() and self.canaries_have_run(since), limit, lock.unlink)
        return True

    def step_lock(self):
        return self._lock_a_step(lambda chain: chain.ready(), self._bounds.stuck)

    def claim_lock(self):
        """With so short a lease, the refused renewals take up all of the holder's time. So it counts as struck."""

        def held_elsewhere(chain):
            return [step for step in chain.having("running") if step.command and step.claim.holder != NOTIFIER]

        return self._lock_a_step(held_elsewhere, self._bounds.unrenewed)

    def deleted_step(self):
        """A pending step's ref is deleted. The operator replaces the chain on hearing of that."""

        def untouched(chain):  # Nobody could tell that a clean-up which has gone was owed.
            return [step for step in chain.having("pending") if not (step.attempts or step.is_cleanup)]

        if not (found := self._any_step(untouched)):
            return False
        chain, _, ref, oid = found
        if not self._delete(ref, oid):
            return False
        self.chains.add(chain.name)
        self._operator.replaced.update(chain.steps)

        def is_replaced():
            self._operator.hub.reload()
            return self._operator.hub.chain(chain.name).id != chain.id or self._operator.replace(chain.name)

        is_told = self._hears(lambda a: (a["event"], a["chain"], a.get("step")) == ("step_failed", chain.id, None))
        release = functools.partial(self.chains.remove, chain.name)
        self._mend(is_told, self._bounds.at_once, lambda: self._timers.once(is_replaced, release))
        return True

    def deleted_ref(self):
        """A job's history, a worker's record or a run log is deleted. Nobody mends that, and nothing may stop."""
        folder = self._dice.choice((f"history/{JOB}/", f"history/{JOB}/", f"history/{INNER}/", "machines/", "log/"))
        if not (refs := self._remote.refs(HUB + folder)):
            return False
        ref, oid = self._dice.choice(sorted(refs.items()))
        if not self._delete(ref, oid):
            return False
        for commit in self._remote.git("rev-list", oid).split() if "history" in folder else ():
            self.erased.add(json.loads(self._remote.read(commit))["header"]["id"])
        return True

    def full_disk(self):
        """A worker can write to no file until it has told so. It must have worked, or it would only fail to start."""
        workers = [(process, host) for process, (host, tick, _) in self._machines.running.items() if tick.is_worker]
        process, host = self._dice.choice(workers) if workers else (None, None)
        if not process or not self._machines.running[process][1].worked or self._uptime.lying_on(host.name):
            return False
        if not any(text.startswith("start") and f" {LONG}" in text for _, text in self._trace):
            return False  # Only a busy worker must recover within its tick.
        strike = self._uptime.strike("full_disk", host.name)
        is_told = self._hears(lambda alert: is_own_trouble(alert) and alert["host"] == host.name)
        processes.fill_disk(process)
        self._machines.running[process][1].had_full_disk = True
        free = functools.partial(processes.free_disk, process)
        self._mend(is_told, self._bounds.trouble, free, strike.lift, deadline=self._uptime.own_deadline)
        return True

    def canaries_have_run(self, since):
        starts = [text.split()[2] for at, text in self._trace if at >= since and text.startswith("start")]
        return all(any(step.endswith(JOB_STEP + name) for step in starts) for name in CANARIES)

    def _lock_a_step(self, steps_of, bound):
        if not (found := self._any_step(steps_of)):
            return False
        chain, step, ref, oid = found
        if not (lock := self._lock(ref)):
            return False
        if self._remote.refs(ref).get(ref) != oid:
            lock.unlink()
            return False
        self.chains.add(chain.name)
        is_told = self._hears(lambda alert: (alert["event"], alert["chain"]) == ("chain_stuck", chain.id))
        lifts = [self._uptime.strike("claim_lock", step.claim.holder).lift] if step.state == "running" else []
        self._mend(is_told, bound, lock.unlink, lambda: self.chains.remove(chain.name), *lifts)
        return True

    def _any_step(self, steps_of):
        """Return a chain that no fault holds up, and one of those steps with its ref and its commit."""
        chain = self._operator.any_chain()
        steps = [] if chain.fault or chain.name in self.chains else [s for s in steps_of(chain) if s.command or s.job]
        if not steps:
            return None
        step = self._dice.choice(steps)
        ref = f"{HUB}{f'chains/{chain.name}' if chain.name else 'chain'}/step/{step.id}"
        return chain, step, ref, self._operator.hub.refs.refs[ref.removeprefix(HUB)]

    def _lock(self, ref):
        """Leave a lock file as a killed git does, unless a git that lives has it."""
        lock = self._remote.path / f"{ref}.lock"
        try:
            lock.parent.mkdir(parents=True, exist_ok=True)
            lock.touch(exist_ok=False)
        except (FileExistsError, FileNotFoundError):
            return None
        return lock

    def _delete(self, ref, oid):
        order = ["git", "update-ref", "-d", ref, oid]
        return subprocess.run(order, cwd=self._remote.path, capture_output=True).returncode == 0

    def _hears(self, fits):
        """Return a function that says whether a fitting event has come since now."""
        inboxes = self._machines.alerts
        known = {name: len(lines) for name, lines in inboxes.items()}
        return lambda: any(map(fits, alerts_in({name: inboxes[name][count:] for name, count in known.items()})))

    def _mend(self, is_over, bound, *actions, deadline=None):
        """The slack is added once more, since the rest of a chain must come to a halt before the bound begins."""
        since, seconds, deadline = time.time(), bound + self._bounds.slack, deadline or self._uptime.deadline
        self._timers.once(lambda: is_over() or time.time() > deadline(since, seconds), *actions)
