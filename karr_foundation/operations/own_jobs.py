"""Asks machines to start, cancel or forget a job that each runs by itself.

Only `cancel` is an operation of its own. For the other functions, the caller has begun one and has pulled.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from ..documents.checking import shown, suggestion
from ..errors import KarrError
from ..hub.hub import Hub
from ..model import job_requests, stamps
from ..model.audit_entry import AuditEntry
from ..model.job import Job
from ..model.job_changes import JobChange
from ..model.job_requests import JobRequest
from ..model.own_jobs import OnMachine, on_machines
from ..model.planning import fan_out, job_plans
from ..model.record import replace
from ..model.words import assignments, listed
from .actor import Actor

_MOST_NAMED = 20

_Fill = Callable[[JobRequest, Sequence[OnMachine]], JobRequest]
"""Completes a request for the machines that could carry it out, or raises."""


def start(actor: Actor, name: str, given: Mapping[str, str], on: str | None) -> JobRequest:
    """Ask one machine, or all of the job's, to start it. A machine that has yet to answer a start is left out."""

    def fill(request: JobRequest, places: Sequence[OnMachine]) -> JobRequest:
        waiting = [p.record.name for p in places if any(r.action == "start" for r in p.open_requests(request.made))]
        if len(waiting) == len(places):
            raise KarrError(f"an earlier start of the job {name} is still open on {listed(waiting, _MOST_NAMED)}")
        if waiting:
            actor.warn(f"left out, since an earlier start is still open there: {listed(waiting, _MOST_NAMED)}")
        if held := [place.record.name for place in places if place.summary.paused_here]:
            actor.warn(f"the start waits while `paused_jobs` in the config lists it, on {listed(held, _MOST_NAMED)}")
        machines = tuple(machine for machine in request.machines if machine not in waiting)
        return replace(request, action="start", machines=machines, params=dict(given))

    job_plans.plan_of(_own_job(actor.hub, name), given, fan_out.find_nothing)  # This refuses wrong values now.
    return _ask(actor, "job start", name, on, fill)


def cancel(
    actor: Actor, name: str, on: str, steps: Sequence[str] = (), chain: str | None = None, *, unless_ended: bool = False
) -> JobRequest:
    """Ask a machine to cancel steps of one chain, or all of it. By default that is the one that its record shows.

    A machine refuses a chain that has ended. With `unless_ended`, this does so at once if the record already says that.
    """

    def fill(request: JobRequest, places: Sequence[OnMachine]) -> JobRequest:
        record, going = places[0].record, places[0].summary.going.id
        if not (chain or going):
            age = stamps.span(max(0, int(record.age(request.made) or 0)))
            raise KarrError(
                f"the job {name} was not going on {record.name} at its last news, {age} ago. For a chain that has "
                "begun since, give --chain ID; `status --on` shows that on the machine itself"
            )
        if unless_ended and chain != going and chain == places[0].summary.last.id:
            raise KarrError(f"chain {chain} has already ended on {record.name}; nothing was changed")
        return replace(request, action="cancel", chain=chain or going, steps=tuple(steps))

    if chain is not None and not stamps.is_chain_id(chain):
        raise KarrError(f"a cancel needs a chain's whole id, and {shown(chain)} is none")
    actor.begin("cancel", recover=False).pull()
    job = _own_job(actor.hub, name)
    known = job_plans.outline_of(job)
    ids = [step.id for step in known.steps]
    unknown = [step for step in steps if step not in ids]
    if unknown and not any(step.is_group for step in known.steps):  # The members of a fan-out are not known here.
        raise KarrError(f"the job {name} has no step {shown(unknown[0])}{suggestion(unknown[0], ids)}")
    return _ask(actor, "cancel", name, on, fill)


def forget(actor: Actor, name: str) -> JobRequest | None:
    """Ask all of a job's machines to drop its chains and its history, if it has machines. Name those out of reach."""
    job, keeping = actor.hub.jobs.find(name), [record for record in actor.hub.machines.all() if name in record.own_jobs]
    if beyond := [record.name for record in keeping if not (job and OnMachine(job, record).is_meant)]:
        actor.warn(
            f"the runs of {name} on {listed(beyond, _MOST_NAMED)} are not forgotten, and stay published for 14 days. "
            "To drop them now, store a job of that name for those machines, and give this command again"
        )
    if len(beyond) == len(keeping):
        return None
    return _ask(actor, "clear", name, None, lambda request, _: replace(request, action="forget"))


def warn_of_unheard(actor: Actor, changes: Iterable[JobChange]) -> None:
    """Name the machines that go on with a job as it was, until they hear of its change.

    That is each machine that the job leaves. Of those that keep it, only the silent ones are worth a warning.
    """
    records, now, names_by_warning = actor.hub.machines.all(), time.time(), dict[str, list[str]]()
    for change in (one for one in changes if one.kind in ("changed", "removed")):
        running = [record for record in records if record.runs_by_itself(change.name)]
        left = [r.name for r in running if not (change.after and OnMachine(change.after, r).is_meant)]
        silent = [record.name for record in running if record.is_silent(now) and record.name not in left]
        for machines, what in ((left, "it still runs on {}, until"), (silent, "silent {} may keep the old one, until")):
            if machines:
                warning = f"{what.format(listed(machines, _MOST_NAMED))} each hears of this; `health` shows who has not"
                names_by_warning.setdefault(warning, []).append(change.name)
        if change.after and change.after.each_machine and not (change.before and change.before.each_machine):
            _warn_of_the_last_chain(actor, change.name)
    for warning, names in names_by_warning.items():
        actor.warn(f"job {listed(names)}: {warning}")


def _warn_of_the_last_chain(actor: Actor, name: str) -> None:
    """Warn of a chain that a job has left in the hub as it got `each_machine`. No later run replaces that."""
    if (last := actor.hub.summary(name)).is_still_going:
        actor.warn(f"{last.label} is still going, and the machines' own runs do not wait for it")
    elif last.header and last.state != "done":
        actor.warn(f"{last.label} has failed, and stays a problem until `clear --name {name}`")


def refuse_steering(hub: Hub, name: str) -> None:
    """Raise if the name is that of a job with `each_machine`, and the hub has no chain of it that could be steered."""
    if (job := hub.jobs.find(name)) and job.each_machine and not ((live := hub.live_chain(name)) and live.header):
        raise KarrError(
            f"each machine runs the job {name} by itself, so its chains cannot be changed from here. Start it again "
            f"with `job start {name} --on MACHINE`, or stop it with `cancel --name {name} --on MACHINE`"
        )


def _own_job(hub: Hub, name: str) -> Job:
    if not (job := hub.jobs.existing(name)).each_machine:
        raise KarrError(f"--on is for a job with `each_machine`, and the job {name} has none")
    return job


def _ask(actor: Actor, command: str, name: str, on: str | None, fill: _Fill) -> JobRequest:
    """Add a request to the job's record, and return it."""
    hub, made = actor.hub, list[JobRequest]()

    def write() -> None:
        job, now = _own_job(hub, name), int(time.time())
        everywhere = on_machines(job, hub.machines.all())
        places = _chosen(actor, job, everywhere, on)
        blank = JobRequest(id=stamps.token(), action="start", machines=(), made=now, expires=now + job.catch_up)
        machines, clones = tuple(p.record.name for p in places), tuple(p.record.clone or "" for p in places)
        made[:] = [fill(replace(blank, machines=machines, clones=clones, by=actor.person), places)]

        def is_settled(request: JobRequest) -> bool:
            answers = (p.summary.answer(request.id) for p in everywhere if request.is_for(p.record.name))
            return all(answer is not None and answer.is_final for answer in answers)

        requests = job_requests.with_request(job.asked, made[0], is_settled, now)
        hub.jobs.store(replace(job, requests=tuple(one.fields for one in requests)), f"the request for the job {name}")

    def entries() -> list[AuditEntry]:
        request = made[0]
        what = f"{request.action} chain {request.chain}" if request.chain else request.action
        values = assignments(request.params)
        detail = f"asked {listed(request.machines, _MOST_NAMED)} to {what}"
        return [AuditEntry(action=command, name=name, detail=detail, input=values)]

    with actor.audited(entries):
        hub.decide(write, pull=False)
    request = made[0]
    if silent := [r.name for r in hub.machines.all() if request.is_for(r.name) and r.is_silent(request.made)]:
        until = stamps.stamp(request.expires)
        actor.warn(
            f"silent, and so unlikely to hear of this before it expires at {until}: {listed(silent, _MOST_NAMED)}"
        )
    return request


def _chosen(actor: Actor, job: Job, places: Sequence[OnMachine], on: str | None) -> list[OnMachine]:
    """Return the one machine that a person has named, or else all that can run the job."""
    meant = [place for place in places if place.is_meant]
    if not meant:
        raise KarrError(
            f"no known worker has the label {listed(job.each_machine)}; the job needs `work` on its machine"
        )
    names = [place.record.name for place in meant]
    if on is not None and not (meant := [p for p in meant if p.record.name.casefold() == on.casefold()]):
        hint = suggestion(on, names) or f"; it runs on {listed(names, _MOST_NAMED)}"
        raise KarrError(f"the job {job.name} does not run on {shown(on)}{hint}")
    if old := [place.record.name for place in meant if place.needs_upgrade]:
        if len(old) == len(meant):
            raise KarrError(f"{listed(old, _MOST_NAMED)} must be upgraded to run the job {job.name}")
        actor.warn(f"left out, since they must be upgraded first: {listed(old, _MOST_NAMED)}")
    return [place for place in meant if not place.needs_upgrade]
