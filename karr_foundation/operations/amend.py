"""Changes a chain in mid-run to what a changed document says."""

from collections.abc import Mapping
from typing import NamedTuple

from ..documents.reader import Document
from ..errors import KarrError
from ..git.namespace import Changes
from ..hub import revising
from ..hub.hub import Hub
from ..machine.trust import Signer
from ..model import approvals, header_keys, job_results
from ..model.chain import Chain, Header
from ..model.job import Job
from ..model.planning import formats, job_plans
from ..model.planning.fan_out import keeping
from ..model.planning.plan import Plan
from ..model.record import replace, updated
from ..model.reporting.replanning import fruitless_replans
from ..model.steering import amending, coordinator_rules, mending
from ..model.words import listed
from . import own_jobs, prospects
from . import plan as planning
from .actor import Actor


class Draft(NamedTuple):
    """Holds a plan, with the chain whose parameters and items it was expanded with."""

    chain: Chain
    plan: Plan
    job: Job | None = None
    """The job that the plan was expanded from, under `plan --amend --job`."""

    def amendment(self, chain: Chain) -> amending.Amendment:
        """Work out what the plan does to a snapshot of the chain."""
        return (mending.mending if self.job else amending.amendment)(chain, self.plan.steps)

    def void_approvals(self, chain: Chain, change: amending.Amendment) -> list[str]:
        """Return the approvals that an amendment leaves done, but that the next tick asks for again."""
        if not any(step.approvers for step in change.steps):
            return []
        header = replace(chain.header, source=self.plan.header.source, params=self.plan.header.params)
        return [*approvals.to_ask_again(chain._replace(header=header, steps={}).with_steps(change.steps))]


class Amended(NamedTuple):
    """Holds an amendment with the chain before it."""

    before: Chain
    amendment: amending.Amendment


def check(actor: Actor, name: str, document: Document, given: Mapping[str, str]) -> Draft:
    """Check a document as the amendment of the chain of that name. A dry run goes by the clone's present view."""
    chain = _begin(actor, name).existing(name)
    plan = planning.check(actor, document, given, name, chain)
    amending.check_parameters(chain, plan.header.params)
    return Draft(chain, plan)


def check_job(actor: Actor, name: str) -> Draft:
    """Expand a job's present document and source as the amendment of its chain, with that chain's values and items."""
    actor.check_allowed("amend a chain to its job")
    hub = _begin(actor, name)
    job, chain = hub.jobs.existing(name), hub.existing(name)
    if not job_results.is_started_by_job(chain.header):
        raise KarrError(f"{chain.label} was planned by hand, and not started by the job; give `plan --amend` a file")
    if chain.header.is_signed and not job.signature:
        raise KarrError(f"{chain.label} is signed, and the job no longer is; store the job with --sign")
    plan = job_plans.plan_of(job, {}, keeping(chain.steps, actor.finder(name)), inherited=chain.header.params)
    if job.signature and (why := job_plans.why_unbounded(plan.parameters, plan.header.params)):
        raise KarrError(f"{chain.label} keeps its values, so a machine with `trust` would refuse it: {why}")
    return Draft(chain, plan, job)


def values_from_the_hub(actor: Actor, draft: Draft, given: Mapping[str, str]) -> dict[str, str]:
    """Return the parameter values that a signer would inherit from the chain. Raise if that chain is not trusted."""
    chain, plan, _ = draft
    kept = {
        n: value for n, value in plan.header.params.items() if n not in given and value != plan.parameters[n].default
    }
    if kept and (why := actor.machine.distrust(chain)):
        raise KarrError(f"{chain.label} cannot vouch for the value of {listed(kept)}: {why}. Give each with -p")
    return kept


def store(actor: Actor, draft: Draft, sign: Signer | None = None) -> Amended:
    """Change the draft's chain in place, unless it has been replaced meanwhile."""
    hub, (seen, plan, job) = actor.begin("amend"), draft
    if sign and seen.header.source:
        _check_source(actor, seen)
    header = _header(draft, sign)

    def write() -> Amended:
        if (chain := revising.changeable(hub, seen.name)).id != seen.id:
            raise KarrError(f"{seen.label} has been replaced meanwhile")
        if chain.header.source != seen.header.source:
            raise KarrError(f"{seen.label} has been given another source meanwhile; try again")
        change, replans = draft.amendment(chain), None
        if actor.coordinator_saw is not None:
            coordinator_rules.check_amending(chain, actor.coordinator_saw, plan, change.removed)
            replans = fruitless_replans(chain) + 1
        along = _rewriting(hub, job) if job else {}
        revising.store_amendment(
            hub, chain, replace(header, replans=replans), change, actor.person or "somebody", along
        )
        return Amended(chain, change)

    to_job = (" to its job" + (f", at commit {job.source.commit}" if job.source else "")) if job else ""
    with actor.doing("amend", seen.name, f"chain {seen.id}{to_job}{', signed' * header.is_signed}"):
        amended = hub.decide(write)
    prospects.warn_of_steps(actor, amended.amendment.steps, signed=header.is_signed, format=formats.of_plan(plan))
    return amended


def _begin(actor: Actor, name: str) -> Hub:
    hub = actor.begin("amend")
    if not actor.dry_run:
        hub.pull(name)
    own_jobs.refuse_steering(hub, name)
    return hub


def _check_source(actor: Actor, chain: Chain) -> None:
    """Refuse to sign a chain's source unless its present signature holds. Any pusher could have put it there."""
    why = actor.machine.distrust(chain) if actor.machine.config.allowed_signers else "this machine has no `trust`"
    if why:
        raise KarrError(
            f"the source of {chain.label} cannot be verified, so it is not signed again: {why}. "
            "Sync the change with --sign, and use `plan --amend --job`"
        )


def _header(draft: Draft, sign: Signer | None) -> Header:
    """Return the amended header, which keeps how the chain began. A job's signature covers the job's own plan."""
    (seen, plan, job), old = draft, draft.chain.header
    if old.is_signed and not (sign or job):
        raise KarrError(f"{seen.label} is signed, so an amendment must be too: add --sign")
    kept = {key: old.fields.get(key) for key in ("name", *header_keys.FROM_START) if not (job and key == "timezone")}
    least_format = 1 if job and job.signature else old.format or 1  # A signed job's format is checked exactly.
    header = replace(Header.of(updated(plan.header.fields, kept)), format=max(least_format, formats.of_plan(plan)))
    return planning.signed(seen.name, header, plan.steps, old, sign) if sign else header


def _rewriting(hub: Hub, job: Job) -> Changes:
    """Return the writes that store a job unchanged, so that no sync can drop its source beside the amendment."""
    if (present := hub.jobs.existing(job.name)).definition != job.definition:
        raise KarrError(f"the job {job.name} has been changed meanwhile; try again")
    return hub.jobs.writes(present)
