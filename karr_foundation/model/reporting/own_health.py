"""Finds what a person should know of the jobs that machines run by themselves, from the machines' records alone."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .. import stamps
from ..job import Job
from ..machines import MachineRecord
from ..own_jobs import OnMachine, config_pause, on_machines
from ..record import replace
from ..words import listed
from . import alerts
from .alerts import Alert, Alerts
from .findings import Finding, Findings, Severity

_LONGEST_TEXT = 600
_MENDED_BY_A_START = ("step_failed", "step_stale", "job_missed")
_TOLD_FOR = 86400  # Seconds for which a failure is still an event, once a later run has succeeded.


def _on_machine(machine: str, key: str, finding: Finding) -> tuple[str, Finding]:
    """Turn a finding of a machine's own hub into one for the fleet. It names the machine, and has its kind of mend."""
    alert = finding.alert
    message = alert.message if alert.host and alert.event == "step_failed" else f"on {machine}: {alert.message}"
    command = ["job", "start", alert.name or ""] if alert.event in _MENDED_BY_A_START else ["status"]
    fix = [] if alert.event == "chain_done" else [[*command, "--on", machine]]
    alert = replace(alert, host=machine, message=message, fix=None)
    return f"on {machine.casefold()} {key}", finding._replace(alert=alert, fix=fix)


def renewed(machine: str, of_the_fleet: Findings, of_its_jobs: Findings, paused_here: Iterable[str]) -> Findings:
    """Bring an old view's findings up to date with the problems that a machine's jobs have now, and with its config."""
    present = dict(_on_machine(machine, key, one) for key, one in of_its_jobs.items() if one.severity == "problem")
    outdated = {(one.alert.event, one.alert.name) for one in present.values()}

    def still_holds(alert: Alert) -> bool:
        return alert.host != machine or not (alert.event == "job_paused" or (alert.event, alert.name) in outdated)

    kept = {key: one for key, one in of_the_fleet.items() if still_holds(one.alert)}
    return kept | present | dict(_paused_here(name, machine) for name in paused_here)


def _paused_here(name: str, machine: str) -> tuple[str, Finding]:
    alert = alerts.about(name, None, "job_paused", f"job {name} is paused by {config_pause(machine)}")
    return f"job {name} paused {machine}", Finding(replace(alert, host=machine), "note", is_event=False)


def alerts_on_machine(machine: str, found: Alerts) -> Alerts:
    """Turn an own hub's alerts into the fleet's. Those about no job are dropped, since the real hub has them too."""
    turned = (_on_machine(machine, key, Finding(alert, None)) for key, alert in found.items() if alert.name)
    return {key: finding.event() for key, finding in turned}


def as_stored(key: str, finding: Finding) -> dict[str, Any]:
    """Return a finding of a machine's own hub as its summary holds it."""
    texts = {name: text[:_LONGEST_TEXT] for name, text in finding.alert.fields.items() if isinstance(text, str)}
    rest = {"severity": finding.severity, "is_event": finding.is_event, "confirm_after": finding.confirm_after}
    return {"key": key, "alert": finding.alert.fields | texts, **{name: one for name, one in rest.items() if one}}


def of_job(job: Job, records: Sequence[MachineRecord], now: float) -> Findings:
    """Return the findings for a job with `each_machine`, on all of its machines."""
    places = on_machines(job, records)
    found = {key: finding for place in places for key, finding in of_place(place, now).items()}
    if is_due(job, now) and not any(place.is_meant for place in places):
        why = f"no known worker has the label {listed(job.each_machine)}; such a job needs `work` on its machine"
        alert = alerts.about(job.name, None, "job_blocked", f"job {job.name} runs nowhere: {why}")
        found[f"job {job.name} nowhere {job.each_machine}"] = Finding(
            replace(alert, reason=why), "problem", [["machine", "list"]]
        )
    return found


def of_place(place: OnMachine, now: float) -> Findings:
    """Return the findings for a job on one machine."""
    job, machine, summary = place.job, place.record.name, place.summary
    if place.needs_upgrade:
        why = f"its worker has release {place.record.version}, and must be upgraded"
        alert = alerts.about(job.name, None, "job_blocked", f"job {job.name} cannot start on {machine}: {why}")
        alert, is_late = replace(alert, host=machine, reason=why), is_due(job, now)
        return {f"job {job.name} upgrade {machine}": Finding(alert, "problem" if is_late else "note", is_event=is_late)}
    found = [_restored(job.name, stored) for stored in summary.findings]
    for key, finding in (_restored(job.name, stored) for stored in summary.failure):
        if summary.last.state != "done":
            found.append((key, finding._replace(severity="problem")))
        elif now - (stamps.seconds(finding.alert.since) or 0) < _TOLD_FOR:
            found.append((key, finding))
    turned = dict(_on_machine(machine, *pair) for pair in (*found, *_unmet_requests(place, now)))
    turned |= dict([_paused_here(job.name, machine)]) if summary.paused_here else {}
    return turned if place.has_heard else turned | _unheard(job.name, machine, "of its present definition or pause")


def of_strays(jobs: Mapping[str, Job], records: Sequence[MachineRecord], now: float) -> Findings:
    """Return the notes for the jobs that have left a machine: that it still runs one, and how its last chain ends."""
    found: Findings = {}
    for record in records:
        for name, summary in record.summaries.items():
            if summary.retired or not (name in jobs and jobs[name].each_machine):
                found |= _still_there(record, name) | _last_failure(record, name, now)
    return found


def _still_there(record: MachineRecord, name: str) -> Findings:
    if record.runs_by_itself(name):
        return _unheard(name, record.name, "that it is no longer to run this job by itself")
    if not (going := record.summaries[name].going):
        return {}
    message = f"job {name} has left {record.name}, but its chain {going.id} is still going there"
    alert = replace(alerts.about(name, None, "job_unheard", message), host=record.name)
    return {
        f"job {name} going {record.name}": Finding(alert, "note", [["status", "--on", record.name]], is_event=False)
    }


def _last_failure(record: MachineRecord, name: str, now: float) -> Findings:
    """Return the last failure of a job that has left a machine. No later run can mend it, so it is a note for a day."""
    summary = record.summaries[name]
    stored = (_restored(name, one) for one in summary.failure)
    recent = ((key, one) for key, one in stored if now - (stamps.seconds(one.alert.since) or 0) < _TOLD_FOR)
    turned = (_on_machine(record.name, key, one) for key, one in recent)
    severity: Severity | None = None if summary.last.state == "done" else "note"
    return {key: one._replace(severity=severity, fix=[["status", "--on", record.name]]) for key, one in turned}


def _unheard(name: str, machine: str, what: str) -> Findings:
    alert = alerts.about(name, None, "job_unheard", f"job {name}: {machine} has yet to hear {what}")
    return {f"job {name} unheard {machine}": Finding(replace(alert, host=machine), "note", is_event=False)}


def _unmet_requests(place: OnMachine, now: float) -> Iterator[tuple[str, Finding]]:
    """Find the requests that the machine has refused or let expire. A start is a problem until a later run begins."""
    job, newest = place.job, stamps.seconds(place.newest.created) or 0
    for request in (one for one in job.asked if one.is_for(place.record.name)):
        answer = place.summary.answer(request.id)
        why = answer.refused if answer else "it expired first" if now > request.expires else None
        if why and now < request.expires + _TOLD_FOR:
            what = f"the {request.action} that {request.by or 'somebody'} asked for"
            message = f"job {job.name}: {what} was not carried out: {why}"
            is_start = request.action == "start"
            alert = alerts.about(job.name, None, "job_missed" if is_start else "request_unmet", message)
            is_open = is_start and newest < request.made
            finding = Finding(replace(alert, reason=why), "problem" if is_open else "note", is_event=is_start)
            yield f"job {job.name} request {request.id}", finding


def _restored(name: str, stored: Mapping[str, Any]) -> tuple[str, Finding]:
    alert = replace(Alert.of(stored["alert"]), name=name)
    rest = {"is_event": stored.get("is_event", False), "confirm_after": stored.get("confirm_after", 0)}
    return stored["key"], Finding(alert, stored.get("severity"), **rest)


def is_due(job: Job, now: float) -> bool:
    """Say whether a scheduled time has come since the job was stored or resumed, and it is not paused."""
    return bool(job.expressions) and job.paused is None and (job.schedule.latest(now) or 0) > (job.cursor(now) or now)
