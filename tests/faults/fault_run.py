"""Workers and cron ticks work random chains and scheduled jobs while things go wrong; a checker judges the outcome.

    python -m tests.faults.fault_run --seed 1 --steps 2500 --faults 250

The seed fixes the sorts of steps and the order of the faults. Where a fault strikes also depends on timing.
"""

import argparse
import collections
import contextlib
import math
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.faults import queue_check
from tests.faults.evidence import Evidence, alerts_in, is_lost
from tests.faults.fault_check import violations
from tests.faults.machines import Machines
from tests.faults.person import Operator
from tests.faults.plans import CANARIES, JOB_STEP, SERVED_STEP, SORTS
from tests.faults.progress_check import debts
from tests.faults.queue_history import is_held
from tests.faults.recorder import Recorder
from tests.faults.senders import Senders
from tests.faults.strikes import FAULTS, Strikes
from tests.faults.uptime import SLACKS, WORKERS, Bounds, Uptime
from tests.support.fleet import Fleet
from tests.support.servers import HttpServer

STALL = 60  # Seconds without a start, after which the fleet is taken to be stuck.


class FaultRun:
    def __init__(self, fleet, server, seed, bounds, sorts):
        self.fleet, self.evidence, self.faults = fleet, Evidence(uptime=Uptime(bounds)), collections.Counter()
        graphs, self._kinds, dice = (random.Random(f"{seed} {use}") for use in ("graph", "kind", "dice"))
        self._history = fleet.root / "history"
        fleet.remote.git("config", "maintenance.strategy", "gc")  # See "Upkeep" in docs/fleet.md.
        fleet.remote.git("config", "gc.cruftPacks", "true")
        fleet.remote.hook("post-receive", f"printf '%s\\n\\n' \"$(cat)\" >>{shlex.quote(str(self._history))}")
        self._recorder = Recorder(fleet.remote, self.evidence.uptime.gauge)
        self._trace = self._recorder.follow(fleet.trace)
        self._operator = Operator(fleet, graphs, dice, bounds.lease, sorts)
        self._own_trace = self._recorder.follow(self._operator.plans.own_trace)
        agent, trust = self._operator.plans.agent, self._operator.trust
        self._machines = Machines(fleet, server, dice, self.evidence, self._recorder, agent, trust)
        self._script_runs = self._recorder.follow(self._operator.team.notes)
        self._marks = self._recorder.follow(self._operator.plans.marks)
        self._operator.add_served_jobs()
        self._senders = Senders(self._machines, self._operator, dice, self.evidence)
        traces = self._trace, self._own_trace
        self._strikes = Strikes(self._machines, self._operator, self._senders, dice, self.evidence, *traces)
        self._started, self._read = set(), 0

    def run(self, steps, faults, kinds=FAULTS):
        """Returns the figures and the violations."""
        began, evidence, operator = time.monotonic(), self.evidence, self._operator
        self._machines.hosts[0].tick()  # A machine reports nothing from before its first tick.
        with contextlib.closing(operator.hub), self._recorder:
            booting = evidence.uptime.strike("boot")
            first_own_time = self._begin_the_own_job()
            operator.add_jobs(evidence.uptime.bounds.slack)
            booting.lift()
            try:
                found = self._work(steps, faults, kinds)
                self._senders.wind_down()
                self._see_the_canaries_through()
            finally:
                self._strikes.wake_all()
                operator.plans.calm.touch()
            evidence.watched_until = time.time()
            evidence.own_times = range(first_own_time, int(evidence.watched_until), evidence.uptime.bounds.slack)
            evidence.times = operator.remove_jobs()
            found += self._calm_down()
            for clone in (*self._machines.hosts, self._senders.laptop):
                clone.run("sync", code=None)  # An upload or an entry of the audit may not be due again yet.
        self._count_starts()
        (self.fleet.root / "strikes").write_text("".join(f"{strike}\n" for strike in evidence.uptime.strikes))
        evidence.plans, evidence.replaced = operator.plans.known, operator.replaced
        evidence.alerts, evidence.erased = alerts_in(self._machines.alerts), self._strikes.lasting.erased
        evidence.read_trace(self._trace)
        evidence.read_own_trace(self._own_trace)
        evidence.marks = [tuple(text.split()) for _, text in self._marks]
        evidence.script_runs = dict(text.split() for _, text in self._script_runs)
        evidence.script_versions = operator.team.versions
        evidence.audit = [entry["detail"] for entry in self.fleet.clone("auditor").json("audit")]
        evidence.read_history(self.fleet.remote.path, self._history.read_text())
        evidence.read_samples(self.fleet.remote.path, self._recorder.samples)
        evidence.read_alarms(operator.heard)
        evidence.read_branches(operator.app)
        evidence.read_logs(self.fleet.remote)
        found += [*self._damage(), *violations(evidence), *queue_check.omissions(evidence)]
        return self._figures(time.monotonic() - began), found

    def _begin_the_own_job(self):
        """Store the own job, and return its first time after every worker has heard of it."""
        slack, limit = self.evidence.uptime.bounds.slack, time.monotonic() + STALL
        self._operator.add_own_job(slack)
        while self._operator.own_job_is_heard_by() != set(WORKERS):
            assert time.monotonic() < limit, "the workers have not taken up their own job"
            self._go_on_idly()
        return int(time.time() // slack + 1) * slack

    def _work(self, steps, faults, kinds):
        moved = looked = time.monotonic()
        deck = []
        while len(self._started) < steps or self.faults.total() < faults:
            self._strikes.go_on()
            self._machines.cron()
            if self._count_starts() or self._strikes.lasting.chains:
                moved = time.monotonic()
            elif time.monotonic() > moved + STALL:
                return [f"no step started for {STALL} s; running or ready: {self._operator.unsettled()}"]
            if self.faults.total() < faults and len(self._started) > self.faults.total() * steps / faults:
                deck = deck or self._kinds.sample(kinds, len(kinds))
                if getattr(self._strikes, deck[-1])():
                    self.faults[deck.pop()] += 1
            if time.monotonic() > looked:
                self._operator.look_after(min(120, max(10, steps // 4)))
                self._operator.keep_a_worker_busy()
                looked = time.monotonic() + 1
            time.sleep(0.03)
        return []

    def _see_the_canaries_through(self):
        """Let the faults end, and go on until each canary has run again, or has had a time that it surely owes."""
        uptime, slack = self.evidence.uptime, self.evidence.uptime.bounds.slack
        while not self._strikes.are_over or any(map(uptime.lying_on, CANARIES.values())):
            self._go_on_idly()
        limit = time.monotonic() + STALL
        while not self._operator.is_a_worker_busy() and time.monotonic() < limit:
            self._operator.keep_a_worker_busy()
            self._go_on_idly()
        calm, up_from = time.time(), max(uptime.downs(machine)[-1][1] for machine in CANARIES.values())
        owed = math.ceil(max(calm, up_from + slack / 2) / slack) * slack
        while not (self._strikes.lasting.canaries_have_run(calm) or time.time() > uptime.own_deadline(owed, 2 * slack)):
            self._go_on_idly()

    def _go_on_idly(self):
        self._operator.answer()
        for _ in range(10):
            self._strikes.go_on()
            self._machines.cron()
            time.sleep(0.03)

    def _count_starts(self):
        """Take in the trace's new lines, and say whether they show a start beside those of the jobs."""
        lines = self._trace[self._read :]
        self._read += len(lines)
        starts = [text.split() for _, text in lines if text.startswith("start")]
        for _, _, step, _, tick in starts:
            self._started |= set() if SERVED_STEP in step else {step}  # The queues must not crowd out other work.
            self.evidence.ticks[int(tick)].worked = True
        return any(JOB_STEP not in words[2] for words in starts)

    def _calm_down(self):
        """With the faults over, ticks and answers alone must bring everything to rest."""
        machines, limit = self._machines, time.monotonic() + STALL
        while time.monotonic() < limit:
            if self._count_starts():
                limit = time.monotonic() + STALL
            self._strikes.go_on()
            self._operator.answer()
            is_restless = bool(self._operator.unsettled()) or not (self._strikes.are_over and self._senders.are_done)
            for process, (_, record, _) in machines.running.items():
                if record.is_worker and not (is_restless or record.terminated):
                    process.terminate()
                    record.terminated = True
            for _ in range(10):
                machines.cron(start=is_restless)
                time.sleep(0.03)
            if not (is_restless or machines.running) and self._last_round_is_quiet():
                return []
        return [f"the fleet never came to rest; running or ready: {self._operator.unsettled()}"]

    def _last_round_is_quiet(self):
        """Let each machine tick, since one that was down may still have something to tell."""
        before, limit = self.fleet.remote.refs(), time.monotonic() + STALL * len(self._machines.hosts)
        for host in self._machines.hosts:
            host.wire.mend()
            self._machines.start(host, "chain")
        while self._machines.running and time.monotonic() < limit:
            self._machines.cron(start=False)
            time.sleep(0.03)
        return self.fleet.remote.refs() == before

    def _damage(self):
        remote, hosts = self.fleet.remote, self._machines.hosts
        for host in hosts:
            if differing := dict(host.refs().items() ^ remote.refs().items()):
                yield f"{host.path.name} and the remote disagree on {sorted(differing)[:10]}"
        for repository in (remote, self._operator.clone, *hosts[:4]):
            fsck = subprocess.run(["git", "fsck", "--no-dangling"], cwd=repository.path, capture_output=True, text=True)
            if fsck.returncode:
                yield f"git fsck in {repository.path.name}: {fsck.stdout}{fsck.stderr}"

    def _figures(self, seconds):
        evidence = self.evidence
        changes = [(before, after) for before, after in evidence.changes if before and after]
        losses = [after["result"] for before, after in changes if is_lost(after) and not is_lost(before)]
        plans = [evidence.plan_of(step) for step in evidence.attempts]
        sorts = {"in a pool": "pool", "in a fan-out": "group", "clean-ups": "when", "tickets": "ticket"}
        owed = collections.defaultdict(list)
        for debt in debts(evidence):
            owed[debt.sort].append(debt)
        return {
            "seconds": round(seconds),
            "  not counted, for overload": round(sum(end - begin for begin, end in evidence.uptime.overloads)),
            "steps started": len(plans),
            **{f"  {words}": sum(key in plan for plan in plans) for words, key in sorts.items()},
            "attempts": sum(map(len, evidence.attempts.values())),
            "questions answered": len(evidence.answers),
            "signed approvals answered by an intruder": len(self._operator.intrusions),
            "steps started after a signed approval": sum(step.startswith("signed") for step in evidence.attempts),
            "steps held after a late result": sum(map(_was_held, evidence.versions.values())),
            "scripts run from a source": len(evidence.script_runs),
            "cards accepted": len(evidence.accepted),
            "scheduled times started": len(evidence.scheduled),
            **queue_check.figures(evidence),
            "chains folded": len(evidence.folded),
            "logs shared": len(evidence.logs),
            "alerts": len(evidence.alerts),
            "ticks and workers": len(evidence.ticks),
            "faults": self.faults.total(),
            **{f"  {kind}": count for kind, count in sorted(self.faults.items())},
            "claims recovered by their own machine": sum("silent" not in result for result in losses),
            "claims taken over after a lease": sum("silent" in result for result in losses),
            "late results": sum(is_lost(before) and "exit" in after.get("result", {}) for before, after in changes),
            "rewind alarms": len(evidence.alarms),
            "runs of the own job": len(evidence.own_starts),
            "canary times": sum(len(evidence.times[name]) for name in CANARIES),
            "canary times started": sum(job in CANARIES for job, _ in evidence.scheduled),
            **{name: value for sort in sorted(owed) for name, value in _figures_of(sort, owed[sort]).items()},
        }


def _was_held(versions):
    return any(map(is_held, versions))


def _figures_of(sort, owed):
    """Count the debts of one sort, and say how much of its time the slowest has taken."""
    share = max(((d.met - d.since) / (d.deadline - d.since) for d in owed if d.met < math.inf), default=0)
    return {f"judged: {sort}": len(owed), f"  slowest of the {sort}, in % of its bound": max(0, round(100 * share))}


def run(fleet, seed, steps, faults, kinds=FAULTS, lease=4, sorts=SORTS, slack=20):
    """Make one fault run, and return its figures and its violations."""
    with HttpServer(fleet.remote.path) as server:
        return FaultRun(fleet, server, seed, Bounds(lease, slack), sorts).run(steps, faults, kinds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option, default in (("--seed", 1), ("--steps", 300), ("--faults", 30), ("--lease", 4)):
        parser.add_argument(option, type=int, default=default)
    parser.add_argument("--sorts", nargs="+", choices=sorted(set(SORTS)), default=SORTS, help="of steps")
    parser.add_argument("--slack", type=int, choices=SLACKS, default=20, help="seconds added to each bound")
    parser.add_argument("--kinds", nargs="+", choices=sorted(set(FAULTS)), default=FAULTS, help="of faults")
    options = parser.parse_args()
    root = Path(tempfile.mkdtemp(prefix="fault-run-"))
    for name in [name for name in os.environ if name.startswith(("GIT_", "KARR_", "XDG_"))]:
        del os.environ[name]
    os.environ.update(HOME=str(root), GIT_CONFIG_NOSYSTEM="1", no_proxy="127.0.0.1")
    (root / ".gitconfig").write_text("[user]\nname = Tester\nemail = tester@example.org\n")
    with contextlib.closing(Fleet(root)) as fleet:
        figures, found = run(fleet, **vars(options))
    for name, value in {"seed": options.seed, **figures, "violations": len(found)}.items():
        print(f"{name:70}{value:>7}")
    if found:
        sys.exit("\n".join([*found, f"The repositories, the trace and the ticks' output are in {root}"]))
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
