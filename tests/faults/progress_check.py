"""Holds the evidence of a fault run against "Work runs, or somebody is told". It uses none of the product's code."""

import itertools
import math
from typing import NamedTuple

from tests.faults.evidence import key_of, seconds_of
from tests.faults.plans import CANARIES, JOB_STEP
from tests.faults.uptime import WORKERS

_JOB_EVENTS = ("job_blocked", "job_missed", "job_skipped")


class Debt(NamedTuple):
    """Something that the fleet has owed by a deadline. `met` is when it came, which is infinity if it never did."""

    sort: str
    what: str
    since: float
    deadline: float
    met: float


def violations(evidence):
    for debt in debts(evidence):
        if debt.met > debt.deadline:
            came = "" if debt.met == math.inf else f", but after {debt.met - debt.since:.0f} s"
            yield f"{debt.what} within {debt.deadline - debt.since:.0f} s of {debt.since:.0f}{came}"
    yield from _false_alarms(evidence)


def debts(evidence):
    """Yield what the fleet has owed and met, and what it still owed at its deadline."""
    for find in (_canaries, _own_times, _due_times, _waits, _full_disks):
        yield from find(evidence)


def _canaries(evidence):
    """A time is owed if the canary's machine is up from half the slack before it, until it has run or is too late.

    An overloaded computer may miss a time. The canary then owes any start within two periods of the time that counts.
    """
    uptime, slack = evidence.uptime, evidence.uptime.bounds.slack
    for name, machine in CANARIES.items():
        starts = [(step, a.began) for step, own in evidence.attempts.items() if step.endswith(name) for a in own]
        for time in evidence.times.get(name, ()):
            steps = {key_of(chain, JOB_STEP + name) for chain in evidence.scheduled.get((name, time), ())}
            sort, deadline = "canary times", time + slack
            ran = min((began for step, began in starts if step in steps), default=math.inf)
            if ran > deadline and uptime.was_overloaded(time - slack, deadline):
                sort, deadline = "canary times lost to overload", uptime.own_deadline(time, 2 * slack)
                ran = min((began for _, began in starts if began >= time), default=math.inf)
            end = min(ran, deadline)
            if end <= evidence.watched_until and uptime.was_up(machine, time - slack / 2, end):
                yield Debt(sort, f"{name} did not run, though {machine} was up,", time, deadline, ran)


def _own_times(evidence):
    """A time of the own job is owed if the worker lives from a quarter of the slack before it, whatever the hub does.

    A requested run may be going at that time, which is then skipped. So such a run, close to the time, counts for it.
    """
    uptime, slack = evidence.uptime, evidence.uptime.bounds.slack
    for machine, time in itertools.product(WORKERS, evidence.own_times):
        starts = ((at, cause) for at, where, cause in evidence.own_starts if where == machine)
        fits = (at for at, cause in starts if cause == time or (isinstance(cause, str) and abs(at - time) < slack / 4))
        ran, deadline = min(fits, default=math.inf), time + slack
        is_excused = ran > deadline and uptime.was_overloaded(time - slack, deadline)
        end = min(ran, deadline)
        if end <= evidence.watched_until and uptime.has_lived(machine, time - slack / 4, end) and not is_excused:
            sort = "own times" if uptime.was_up(machine, time, end) else "own times beside a fault of the hub"
            yield Debt(sort, f"the own job did not run, though {machine} lived,", time, deadline, ran)


def _due_times(evidence):
    """Times that do not start, in a row, need one event about any of them."""
    for name, times in evidence.times.items():
        first = None
        for time in times:
            if (name, time) in evidence.scheduled:
                first = None
                continue
            first = time if first is None else first
            about = (a for a in evidence.alerts if a["event"] in _JOB_EVENTS and a["name"] == name and "since" in a)
            heard = _first(a for a in about if first <= seconds_of(a["since"]) <= time)
            # Until the next time comes, this one may still start.
            deadline = evidence.uptime.deadline(time, times.step + evidence.uptime.bounds.confirmed)
            if min(heard, deadline) <= evidence.watched_until:
                what = f"a time of the job {name} neither started nor was told"
                yield Debt("times not started", what, time, deadline, heard)


def _waits(evidence):
    """A wait that ends before its deadline needs no event. The time that a step waits in line does not count."""
    bounds, about = evidence.uptime.bounds, {}
    for alert in evidence.alerts:
        about.setdefault((alert["event"], alert["chain"]), []).append(alert)
    rules = {
        "ready": ("chain_stuck", bounds.stuck, "ready steps not taken", "was ready, and neither ran nor was told"),
        "running": ("chain_stuck", bounds.unrenewed, "claims not renewed", "was neither renewed, lost nor told"),
        "calling": ("chain_stuck", bounds.stuck, "idle calls", "called an idle job, and neither ended nor was told"),
        "failed": ("step_failed", bounds.at_once, "failures", "failed, and was not told"),
        "damaged": ("step_failed", bounds.at_once, "damaged chains", "was damaged, and that was not told"),
    }
    in_line = [wait for wait in evidence.waits if wait.kind == "in line"]
    for wait in (wait for wait in evidence.waits if wait.kind != "in line"):
        event, seconds, sort, words = rules[wait.kind]
        alerts = about.get((event, wait.chain), ())
        if event == "step_failed":
            heard = _first(a for a in alerts if (a["step"] and key_of(wait.chain, a["step"])) == wait.step)
        else:
            heard = _first(a for a in alerts if a["heard"] >= wait.since)
        excused = [(one.since, one.until) for one in in_line if (one.chain, one.step) == (wait.chain, wait.step)]
        deadline = evidence.uptime.deadline(wait.since, seconds, excused)
        if min(heard, deadline) <= min(wait.until, evidence.watched_until):
            yield Debt(sort, f"{wait.step or wait.chain} {words}", wait.since, deadline, heard)


def _full_disks(evidence):
    """A machine that has told of trouble, and not yet of its end, does not tell again."""
    for strike in (strike for strike in evidence.uptime.strikes if strike.kind == "full_disk"):
        own = [alert for alert in evidence.alerts if alert.get("host") == alert["teller"] in strike.machines]
        recovered = (a["heard"] for a in own if a["event"] == "machine_recovered" and a["heard"] < strike.begin)
        since = max(recovered, default=0)
        heard = _first(alert for alert in own if is_own_trouble(alert) and alert["heard"] > since)
        deadline = evidence.uptime.own_deadline(strike.begin, evidence.uptime.bounds.trouble)
        if min(heard, deadline) <= strike.end:
            what = f"{strike.machines[0]} did not tell of its full disk"
            yield Debt("full disks", what, strike.begin, deadline, heard)


def is_own_trouble(alert):
    return alert["event"] == "machine_trouble" and alert["host"] == alert["teller"]


def _false_alarms(evidence):
    """A machine that has fetched a remote which was rewound may say so a little after it is mended."""
    rewinds, slack = [s for s in evidence.uptime.strikes if s.kind == "rewind"], evidence.uptime.bounds.slack
    for at, source, line in evidence.alarms:
        if not any(rewind.begin <= at <= rewind.end + slack for rewind in rewinds):
            yield f"{source} raised a rewind alarm at {at:.0f} without a rewind: {line}"


def _first(alerts):
    return min((alert["heard"] for alert in alerts), default=math.inf)
