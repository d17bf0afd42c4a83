"""Checks a chain document, and stores it in place of the chain of its name."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..documents.reader import Document
from ..git.namespace import Changes
from ..hub import job_results, replacing
from ..hub.hub import Hub
from ..hub.replacing import Planned
from ..machine.trust import Signer
from ..model import stamps
from ..model.audit_entry import AuditEntry
from ..model.chain import EXEC_HISTORY, Chain, Header, signed_text
from ..model.planning import plan as plans
from ..model.planning import resuming
from ..model.planning.fan_out import Found, keeping
from ..model.planning.plan import Plan
from ..model.record import replace
from ..model.reporting.replanning import fruitless_replans
from ..model.steering import coordinator_rules
from ..model.step import Step
from ..model.words import assignments, listed, plural
from . import prospects
from .actor import Actor


def check(actor: Actor, document: Document, given: Mapping[str, str], name: str, amended: Chain | None = None) -> Plan:
    """Check and expand a document with the `given` values, and warn of what is doubtful in it.

    An empty `name` stands for the document's. A chain that is to be `amended` keeps its values, items and source.
    """

    def find(group: str, selector: Mapping[str, Any]) -> Found | None:
        actor.begin("plan").pull()
        return actor.finder(name or plans.envelope(document)[1].get("name", ""))(group, selector)

    if amended:
        old, kept = amended.header, keeping(amended.steps, find)
        checked = plans.check(document, given, inherited=old.params, find=kept, source=old.source)
    else:
        checked = resuming.checked(document, plans.check(document, given, find=find))
    for warning in checked.warnings:
        actor.warn(warning)
    return checked


def check_replaceable(actor: Actor, name: str, *, force: bool) -> None:
    """Raise if `store` would refuse the name as this clone sees it now."""
    replacing.check_replaceable(actor.begin("plan"), name, force=force)


def store(actor: Actor, name: str, plan: Plan, *, force: bool = False, sign: Signer | None = None) -> Planned:
    """Store a plan in place of the chain of that name. Unless forced, no step of that chain may be running."""
    hub = actor.begin("plan")
    header, steps = replacing.new_chain(name, plan)
    trigger = header.trigger or ("coordinator" if actor.is_coordinator else "plan")
    header = replace(header, by=actor.person, trigger=trigger)
    if sign:  # Signing may wait for a passphrase, so it happens outside the lock.
        hub.pull()
        header = signed(name, header, steps, hub.header(name), sign)

    def write() -> Planned:
        replacing.check_replaceable(hub, name, force=force)
        along = _keeping_results(hub, name)
        if actor.coordinator_saw is None:
            return replacing.replace_chain(hub, header, steps, along)
        coordinator_rules.check_replacing(before := hub.chain(name), actor.coordinator_saw, plan)
        return replacing.replace_chain(hub, replace(header, replans=fruitless_replans(before) + 1), steps, along)

    with actor.audited(lambda: [_entry(name, header, steps)]):
        planned = hub.decide(write)
    prospects.warn_of_chain(actor, name, plan, signed=sign is not None)
    return planned


def _entry(name: str, header: Header, steps: Sequence[Step]) -> AuditEntry:
    if header.trigger == "exec":
        machines = listed((step.machine for step in steps if step.machine), 20)
        return AuditEntry(action="exec", name=EXEC_HISTORY, detail=f"on {machines}", input=header.note or "")
    detail = f"chain {header.id}, {plural(len(steps), 'step')}" + (", signed" if header.signature else "")
    return AuditEntry(action="plan", name=name, detail=detail, input=assignments(header.params))


def _keeping_results(hub: Hub, name: str) -> Changes:
    """Return the write by which the job of that name, if any, remembers the chains that a plan may push out."""
    job = hub.jobs.find(name)
    return hub.jobs.writes(current) if job and (current := job_results.up_to_date(hub, job)) != job else {}


def signed(name: str, header: Header, steps: Sequence[Step], before: Header, sign: Signer) -> Header:
    """Return the header with a signature, and with a sequence above that of the header `before` it."""
    header = replace(header, sequence=stamps.next_sequence(time.time(), before.sequence))
    return replace(header, signature=sign.sign([signed_text(name, header, steps)])[0])
