"""Sums a machine's own jobs up for its record, which is all that other workers download of them."""

import itertools
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...hub import job_results, own_hubs
from ...hub.hub import Hub
from ...model import own_jobs, stamps
from ...model.chain import Chain
from ...model.job import Job
from ...model.job_requests import Answer
from ...model.job_results import JobResult
from ...model.own_summary import OwnRun, OwnSummary, Summaries
from ...model.record import replace
from ...model.reporting import alerts, own_health
from ...model.reporting.findings import Finding, Findings
from ...model.step import Step
from ...model.words import last_printed
from ..context import MachineContext
from ..upkeep import health

_MOST_FINDINGS = 4
_QUOTED_LINES = 5


def of_jobs(own: MachineContext, before: Summaries, asked: Mapping[str, Collection[str]]) -> Summaries:
    """Sum up each own job. Only the chains that are newer than the summaries `before` are read.

    `asked` has the ids of the requests that the real hub lists for each job.
    """
    hub, by_name = own.hub, dict[str | None, Findings]()
    for key, finding in health.findings(own, quote=_shared_lines).items():
        if finding.alert.event not in ("chain_done", "job_paused", "chain_paused"):
            by_name.setdefault(finding.alert.name, {})[key] = finding
    answers, summaries = own_hubs.answers(hub) if any(asked.values()) else {}, {}
    for job in hub.jobs.all():
        earlier = before.get(job.name) or OwnSummary()
        summary = _with_findings(of_runs(own, job, earlier), by_name.get(job.name, {}))
        given = {
            id: _with_state(hub, job, answers[id], earlier.answer(id))
            for id in asked.get(job.name, ())
            if id in answers
        }
        summaries[job.name] = replace(summary, answers={id: answer.fields for id, answer in given.items()})
    return summaries


def of_runs(own: MachineContext, job: Job, before: OwnSummary) -> OwnSummary:
    """Sum up a job's times and chains."""
    hub, header = own.hub, own.hub.header(job.name)
    live = chain if (chain := hub.live_chain(job.name)) and chain.is_still_going() else None
    moment = stamps.seconds(header.scheduled) or time.time()
    summary = replace(
        _with_ended(hub, job.name, live, before),
        version=own_jobs.version(job),
        paused=job.paused not in (None, own_jobs.config_pause(own.config.name)),
        paused_here=job.name in own.config.paused_jobs,
        retired=own_jobs.is_retired(job),
        handled=job.handled,
        prompt=header.trigger == "manual" or own_jobs.is_rare(job, moment, own.config.heartbeat),
    )
    if not live:
        return summary
    attempts = sum(step.attempts for step in live.steps.values())
    going = OwnRun(id=live.id, created=header.created, state=live.state(), attempts=attempts)
    return replace(summary, going=going, waits=_why_waiting(own, live))


def _with_ended(hub: Hub, name: str, live: Chain | None, before: OwnSummary) -> OwnSummary:
    """Return a summary of the chains that have ended: the last one, the last success and the last failure."""
    if not live and before.last and hub.header(name).id == before.last.id:
        return OwnSummary(last=before.last, success=before.success, failure=before.failure)
    ended = (one for one in job_results.newest_first(hub, name) if not (live and one.header.id == live.id))
    if (newest := next(ended, None)) is None:
        return OwnSummary()
    new: list[JobResult] = []
    earlier_failure: tuple[Mapping[str, Any], ...] = ()  # It goes with its history, as after `clear --forget`.
    for one in itertools.chain([newest], ended):
        if one.header.id == before.last.id:
            earlier_failure = before.failure
            break
        new.append(one)
    success = next((_run(one) for one in new if one.state == "done"), before.success)
    failure = next((_failure(hub, name, one) for one in new if one.state != "done"), earlier_failure)
    return OwnSummary(last=_run(newest), success=success, failure=failure)


def _run(result: JobResult) -> OwnRun:
    return OwnRun(id=result.header.id, created=result.header.created, state=result.state, seconds=result.seconds)


def _failure(hub: Hub, name: str, result: JobResult) -> tuple[dict[str, Any], ...]:
    """Return the alerts for the steps by which a chain has failed."""
    entry = None if hub.header(name).id == result.header.id else hub.history.find(name, result.header.id)
    chain = hub.history.chain(entry) if entry else hub.chain(name)
    excused = {step.id for step in chain.having("failed") if step.is_excused}
    found = alerts.chain_alerts(chain, 0, _shared_lines).items()
    stored = (own_health.as_stored(key, Finding(alert, None)) for key, alert in found if alert.step not in excused)
    return tuple(itertools.islice(stored, _MOST_FINDINGS))


def _with_findings(summary: OwnSummary, found: Findings) -> OwnSummary:
    """Add the findings that the last failure does not cover: the problems first, and then the newest."""
    covered = {one["key"] for one in summary.failure}
    keys = sorted((key for key in reversed(found) if key not in covered), key=lambda k: found[k].severity != "problem")
    return replace(summary, findings=tuple(own_health.as_stored(key, found[key]) for key in keys[:_MOST_FINDINGS]))


def _with_state(hub: Hub, job: Job, answer: Answer, before: Answer | None) -> Answer:
    """Add how the chain has ended that a request has started."""
    if before and before.is_final and before.chain == answer.chain is not None:
        return before
    if answer.chain is None or (hub.header(job.name).id == answer.chain and hub.summary(job.name).is_still_going):
        return answer
    states = (one.state for one in job_results.newest_first(hub, job.name) if one.header.id == answer.chain)
    return replace(answer, state=next(states, "empty"))


def _why_waiting(own: MachineContext, chain: Chain) -> str | None:
    """Return what the worker has recorded about a step of the chain that it passes over."""
    record = own.hub.machines.find(own.config.name)
    declined = (one.why for one in (record.declined() if record else ()) if one.chain == chain.id)
    return None if chain.having("running") else own.pause() or next(declined, None)


def _shared_lines(step: Step) -> Sequence[str]:
    """Return the end of a step's output only if the step shares it, since the summary goes to the hub."""
    return last_printed(step.result.output or "", _QUOTED_LINES)
