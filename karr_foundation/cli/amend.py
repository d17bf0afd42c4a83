"""The command `plan --amend`."""

import shlex

from ..errors import KarrError
from ..execution.engine import recover_dead_ticks
from ..hub import replacing
from ..model.chain import Chain
from ..model.planning import plan as plans
from ..model.planning.plan import Plan
from ..model.steering import amending, commands
from ..model.words import listed
from . import plan
from .context import Context
from .steer import warn_of


def amend(context: Context) -> int:
    document, hub = plan.document_of(context), context.hub
    name = context.name or plans.envelope(document)[1].get("name", "")
    if context["--dry-run"]:
        context.refresh(name)
    else:
        recover_dead_ticks(context.machine)
        hub.pull(name)
    before = hub.existing(name)
    checked = plan.checked_plan(context, document, before)
    amending.check_parameters(before, checked.header.params)
    if context["--sign"]:
        _check_kept_values(context, before, checked)
    if context["--dry-run"]:
        change = amending.amendment(before, checked.steps)
        context.say(f"Nothing was stored. Amending {before.label} would do this:")
    else:
        before, change = replacing.amend(hub, before, checked, plan.signer(context), context.coordinator_saw)
        context.say(f"Amended {before.label}")
        if hub.jobs.find(name):
            context.warn(f"the job {name} keeps its old document; `job add` changes its next chains too")
    renewed = set(change.renewed)
    kept = [step.id for step in change.steps if step.id not in renewed]
    for label, ids in (("stay as they are", kept), ("start afresh", change.renewed), ("are removed", change.removed)):
        if ids:
            context.say(f"  These {label}: {listed(ids, 20)}")
    if not context["--dry-run"]:
        warn_of(context, name, commands.spent_cleanups(hub.chain(name), change.renewed, commands.really_done(before)))
    about = {"chain": before.id, "name": name or None}
    return context.result({**about, "kept": kept, "renewed": list(change.renewed), "removed": list(change.removed)})


def _check_kept_values(context: Context, before: Chain, checked: Plan) -> None:
    """See that a signer does not unknowingly sign parameter values that somebody else has put into the hub."""
    given, values = plan.parameters_of(context), checked.header.params
    kept = [name for name, value in values.items() if name not in given and value != checked.parameters[name].default]
    if kept and (why := context.machine.distrust(before)):
        raise KarrError(f"{before.label} cannot vouch for the value of {listed(kept)}: {why}. Give each with -p")
    if kept:
        context.say(f"Signing these values from the hub: {shlex.join(f'{name}={values[name]}' for name in kept)}")
