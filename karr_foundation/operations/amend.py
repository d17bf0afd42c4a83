"""Changes a chain in mid-run to what a changed document says."""

from collections.abc import Mapping
from typing import NamedTuple

from ..documents.reader import Document
from ..errors import KarrError
from ..hub import revising
from ..model import header_keys
from ..model.chain import Chain, Header
from ..model.planning import formats
from ..model.planning.plan import Plan
from ..model.record import replace, updated
from ..model.reporting.replanning import fruitless_replans
from ..model.steering import amending, coordinator_rules
from ..model.words import listed
from . import plan as planning
from . import prospects
from .actor import Actor, Sign


class Draft(NamedTuple):
    """Holds a plan, with the chain whose parameters and items it was expanded with."""

    chain: Chain
    plan: Plan


class Amended(NamedTuple):
    """Holds an amendment with the chain before it."""

    before: Chain
    amendment: amending.Amendment


def check(actor: Actor, name: str, document: Document, given: Mapping[str, str]) -> Draft:
    """Check a document as the amendment of the chain of that name. A dry run goes by the clone's present view."""
    hub = actor.begin("amend")
    if not actor.dry_run:
        hub.pull(name)
    chain = hub.existing(name)
    plan = planning.check(actor, document, given, name, chain)
    amending.check_parameters(chain, plan.header.params)
    return Draft(chain, plan)


def values_from_the_hub(actor: Actor, draft: Draft, given: Mapping[str, str]) -> dict[str, str]:
    """Return the parameter values that a signer would inherit from the chain. Raise if that chain is not trusted."""
    chain, plan = draft
    kept = {
        n: value for n, value in plan.header.params.items() if n not in given and value != plan.parameters[n].default
    }
    if kept and (why := actor.machine.distrust(chain)):
        raise KarrError(f"{chain.label} cannot vouch for the value of {listed(kept)}: {why}. Give each with -p")
    return kept


def store(actor: Actor, draft: Draft, sign: Sign | None = None) -> Amended:
    """Change the draft's chain in place, unless it has been replaced meanwhile."""
    hub, (seen, plan) = actor.begin("amend"), draft
    old = seen.header
    if old.is_signed and not sign:
        raise KarrError(f"{seen.label} is signed, so an amendment must be too: add --sign")
    kept = {key: old.fields.get(key) for key in ("name", *header_keys.FROM_START)}
    header = replace(Header.of(updated(plan.header.fields, kept)), format=max(old.format or 1, formats.of_plan(plan)))
    header = planning.signed(seen.name, header, plan.steps, old, sign) if sign else header

    def write() -> Amended:
        if (chain := revising.changeable(hub, seen.name)).id != seen.id:
            raise KarrError(f"{seen.label} has been replaced meanwhile")
        change, replans = amending.amendment(chain, plan.steps), None
        if actor.coordinator_saw is not None:
            coordinator_rules.check_amending(chain, actor.coordinator_saw, plan, change.removed)
            replans = fruitless_replans(chain) + 1
        revising.store_amendment(hub, chain, replace(header, replans=replans), change, actor.person or "somebody")
        return Amended(chain, change)

    amended = hub.decide(write)
    prospects.warn_of_steps(actor, amended.amendment.steps, signed=sign is not None, format=formats.of_plan(plan))
    return amended
