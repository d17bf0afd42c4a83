"""Carries out the requests for a machine's own jobs: each at most once, and none after it has expired."""

import time

from ...errors import GitError, KarrError
from ...hub import own_hubs, replacing, revising
from ...local import identity
from ...model import job_results, stamps
from ...model.job import Job
from ...model.job_requests import Answer, JobRequest
from ...model.planning import fan_out
from ...model.steering import revisions
from .. import job_starts
from ..context import MachineContext
from ..events import Report, TickEvent
from .following import Heard


def carry_out(own: MachineContext, heard: Heard, report: Report) -> None:
    """Answer the open requests in their order. One that needs the job's chain to have ended waits for that."""
    hub = own.hub
    asked = [(job, one) for job in heard.jobs.values() for one in job.asked if one.is_for(own.config.name)]
    if not (heard.is_pulled and asked):
        return
    with hub.alone():
        ids, now = {request.id for _, request in asked}, time.time()
        answers = {id: one for id, one in own_hubs.answers(hub).items() if id in ids or now <= one.expires}
        for job, request in asked:
            is_late = now > request.expires
            if request.id in answers or not (is_late or _can_be_done(own, job, request)):
                continue
            # This answer is stored first and stands after a crash, so that nothing is done twice.
            unsure = Answer(expires=request.expires, refused="its worker failed while it carried that out")
            own_hubs.store_answers(hub, answers | {request.id: unsure})
            answers[request.id] = answer = _too_late(request) if is_late else _answer(own, job.name, request)
            own_hubs.store_answers(hub, answers)
            what = f"not carried out: {answer.refused}" if answer.refused else "carried out"
            report(
                TickEvent("job", f"job {job.name}: the {request.action} asked for by {request.by} is {what}", job.name)
            )


def _can_be_done(own: MachineContext, job: Job, request: JobRequest) -> bool:
    if request.action == "cancel":
        return True
    return not own.hub.summary(job.name).is_still_going and (request.action != "start" or job.paused is None)


def _too_late(request: JobRequest) -> Answer:
    why = f"it could not be carried out by {stamps.stamp(request.expires)}, when the job's catch_up was over"
    return Answer(expires=request.expires, refused=why)


def _answer(own: MachineContext, name: str, request: JobRequest) -> Answer:
    hub, chain_id = own.hub, None
    try:
        if request.action == "start" and identity.clone(own.clone_state) not in request.clones:
            raise KarrError("it was for an earlier clone on this machine, which may have carried it out")
        match request.action:
            case "start":
                chain_id = job_starts.by_hand(
                    hub, name, request.params, fan_out.find_nothing, request.by, None, own.vet
                )
            case "cancel":
                _cancel(own, name, request)
            case "forget":
                replacing.clear_chain(hub, name, request.by, forget=True)
                hub.jobs.store(job_results.forgetting(hub.jobs.existing(name)))
            case _:
                raise KarrError("this release does not know such a request")
    except GitError:
        raise
    except KarrError as error:
        return Answer(expires=request.expires, refused=str(error).partition("\n")[0][:500])
    return Answer(expires=request.expires, chain=chain_id)


def _cancel(own: MachineContext, name: str, request: JobRequest) -> None:
    chain, who = own.hub.live_chain(name), request.by or "somebody"
    if not (chain and chain.id == request.chain and chain.is_still_going()):
        raise KarrError(f"chain {request.chain} had ended")
    revision = revisions.cancel(chain, request.steps or revisions.steps_that_end(chain), who, time.time())
    revising.store_revision(own.hub, chain, revision, "cancel", who)
