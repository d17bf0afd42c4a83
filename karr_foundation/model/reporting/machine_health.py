"""Finds what a person should know of one machine."""

from collections.abc import Iterable

from .. import stamps
from ..declines import Decline
from ..machines import MachineRecord
from ..record import replace
from . import alerts
from .alerts import Alert, AlertKind, ListedKind
from .findings import Finding, Findings

LONGEST_CONFIRMATION = 120


def of_record(record: MachineRecord, now: float) -> Findings:
    """Return the findings for a machine that is silent, paused or set up wrongly."""
    found, name = {}, record.name
    if record.is_silent(now):
        what = f"is silent: its worker was last seen at {record.seen}; see that it runs and can push, or forget it"
        alert = replace(_alert(name, "machine_silent", what), since=record.seen)
        wait = min(record.heartbeat, LONGEST_CONFIRMATION)
        found[f"machine {name} silent {record.seen}"] = Finding(alert, "problem", confirm_after=wait)
    if record.is_paused(now):
        alert = _alert(name, "machine_paused", f"is {record.pause_words()}")
        found[f"machine {name} paused"] = Finding(alert, "note", [["machine", "resume", name]], is_event=False)
    for problem in record.problems(now):
        alert = _alert(name, "machine_problem", f"has a problem: {problem}")
        found[f"machine {name} {problem}"] = Finding(alert, "problem", is_event=False)
    return found


def of_tasks(name: str, declines: Iterable[Decline], now: float, patience: float) -> Findings:
    """Return a finding for each task that a machine cannot do. A refusal is a problem after `patience` seconds."""
    found = {}
    for decline in (decline for decline in declines if decline.task):
        is_problem = decline.cause == "refusal" and now - (stamps.seconds(decline.since) or now) >= patience
        alert = _alert(name, "machine_trouble", f"cannot {decline.task}, though its other work goes on: {decline.why}")
        alert = replace(alert, reason=decline.why, since=decline.since)
        finding = Finding(alert, "problem" if is_problem else "note", is_event=is_problem)
        found[f"machine {name} cannot {decline.task} {decline.since}"] = finding
    return found


def _alert(name: str, kind: AlertKind | ListedKind, what: str) -> Alert:
    return replace(alerts.about(None, None, kind, f"machine {name} {what}"), host=name)
