"""The command `plan --amend`."""

import shlex

from ..model.planning import formats
from ..model.planning import plan as plans
from ..model.reporting import effects
from ..model.steering import amending
from ..model.words import listed
from ..operations import amend as operation
from ..operations import prospects
from . import inputs
from .context import Context
from .steer import warn_of


def amend(context: Context) -> int:
    document, actor, hub = inputs.document_of(context), context.actor, context.hub
    name, given = context.name or plans.envelope(document)[1].get("name", ""), inputs.parameters_of(context)
    if context["--dry-run"]:
        context.refresh(name)
    draft = operation.check(actor, name, document, given)
    if context["--sign"] and (kept_values := operation.values_from_the_hub(actor, draft, given)):
        context.say(f"Signing these values from the hub: {shlex.join(map('='.join, kept_values.items()))}")
    if context["--dry-run"]:
        before, change = draft.chain, amending.amendment(draft.chain, draft.plan.steps)
        prospects.warn_of_steps(actor, change.steps, signed=bool(context["--sign"]), format=formats.of_plan(draft.plan))
        context.say(f"Nothing was stored. Amending {before.label} would do this:")
    else:
        before, change = operation.store(actor, draft, inputs.signer(context))
        context.say(f"Amended {before.label}")
        if hub.jobs.find(name):
            context.warn(f"the job {name} keeps its old document; `job add` changes its next chains too")
    renewed = set(change.renewed)
    kept = [step.id for step in change.steps if step.id not in renewed]
    for label, ids in (("stay as they are", kept), ("start afresh", change.renewed), ("are removed", change.removed)):
        if ids:
            context.say(f"  These {label}: {listed(ids, 20)}")
    if not context["--dry-run"]:
        warn_of(context, name, effects.spent_cleanups(hub.chain(name), change.renewed, effects.really_done(before)))
    about = {"chain": before.id, "name": name or None}
    return context.result({**about, "kept": kept, "renewed": list(change.renewed), "removed": list(change.removed)})
