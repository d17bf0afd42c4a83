"""The command `plan --amend`."""

import shlex

from ..model.planning import formats
from ..model.planning import plan as plans
from ..model.reporting import effects
from ..model.steering import mending
from ..model.words import listed
from ..operations import amend as operation
from ..operations import prospects
from . import inputs
from .arguments import UsageError
from .context import Context
from .steer import warn_of


def amend(context: Context) -> int:
    actor, hub = context.actor, context.hub
    draft = _draft_of_a_file(context) if context["--job"] is None else _draft_of_the_job(context)
    name, signed = draft.chain.name, bool(context["--sign"] or (draft.job and draft.job.signature))
    if context["--dry-run"]:
        before, change = draft.chain, draft.amendment(draft.chain)
        prospects.warn_of_steps(actor, change.steps, signed=signed, format=formats.of_plan(draft.plan))
        context.say(f"Nothing was stored. Amending {before.label} would do this:")
    else:
        before, change = operation.store(actor, draft, inputs.signer(context))
        context.say(f"Amended {before.label}")
        if not draft.job and (job := hub.jobs.find(name)):
            command = "job add" if job.set_name is None else "job sync"
            context.warn(f"the job {name} keeps its old document; `{command}` changes its next chains too")
    if (source := draft.plan.header.source) != before.header.source:
        context.say(f"  Its source becomes {source}" if source else "  It no longer has a source")
    renewed = set(change.renewed)
    kept = [step.id for step in change.steps if step.id not in renewed]
    for label, ids in (("stay as they are", kept), ("start afresh", change.renewed), ("are removed", change.removed)):
        if ids:
            context.say(f"  These {label}: {listed(ids, 20)}")
    if void := draft.void_approvals(before, change):
        context.say(f"  These approvals no longer cover the chain, and will ask again: {listed(void, 20)}")
    if draft.job or not context["--dry-run"]:
        after = before.with_steps(change.steps) if context["--dry-run"] else hub.chain(name)
        warn_of(context, name, effects.spent_cleanups(after, change.renewed, effects.really_done(before)))
    for handler, undone in mending.perhaps_undone(before, change) if draft.job else ():
        retry = context.command_line(["retry", *undone], name)
        context.warn(f"the handler {handler} has run. If it has undone {listed(undone)}, repeat that too: {retry}")
    about = {"chain": before.id, "name": name or None}
    return context.result({**about, "kept": kept, "renewed": list(change.renewed), "removed": list(change.removed)})


def _draft_of_a_file(context: Context) -> operation.Draft:
    document, given = inputs.chain_of(context), inputs.parameters_of(context)
    name = context.name or plans.envelope(document)[1].get("name", "")
    if context["--dry-run"]:
        context.refresh(name)
    draft = operation.check(context.actor, name, document, given)
    if context["--sign"] and (kept_values := operation.values_from_the_hub(context.actor, draft, given)):
        context.say(f"Signing these values from the hub: {shlex.join(map('='.join, kept_values.items()))}")
    return draft


def _draft_of_the_job(context: Context) -> operation.Draft:
    for key in (key for key in ("FILE", "--input", "--name", "--param", "--sign") if context[key]):
        raise UsageError(
            f"--job takes the job as it is stored, with its signature, so leave out {key}", context.command
        )
    if context["--dry-run"]:
        context.refresh()
    return operation.check_job(context.actor, context["--job"])
