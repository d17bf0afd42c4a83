"""What this machine would do with a step, found out without pulling, claiming or keeping a lock."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence

from ..machine import groups, state
from ..machine.config import host_name
from ..machine.locks import Busy, Holds
from ..model import reasons
from ..model.chain import Chain
from ..model.reasons import Reason
from ..model.step import Step
from . import admission, aftermath
from .events import Event, Report
from .site import Site
from .verdicts import Leave, Settle, Stale, Verdict, Work

_EXAMINED = 200  # Ready steps for which `status` looks at boards and locks.


def verdict(site: Site, chain: Chain, step: Step) -> Verdict:
    try:
        return admission.consider(site, chain, step, Holds(probe=True))
    except (Busy, OSError) as why:
        return Leave(str(why))


def remember_obstacles(site: Site, trouble: str | None) -> None:
    """What a tick ran into that only a pull or a push would show, kept for `status`."""
    path = site.state / "obstacles.json"
    found = {str(place): f"its board could not be pulled: {why}" for place, why in site.boards.unreachable.items()}
    found |= {"": trouble} if trouble else {}
    with contextlib.suppress(OSError):
        if found != state.read(path):
            with state.editing(path) as obstacles:
                obstacles.clear()
                obstacles.update(found)


def dry_run(site: Site, name: str | None, report: Report) -> None:
    site.hub.refs.reload()
    chains = [site.hub.chain(other) for other in site.hub.names() if name in (None, other)]
    for chain in chains:
        aftermath.name_problems(site, chain)
        ready = [] if site.distrust(chain) else chain.ready()
        held = f", but paused by {chain.header['paused']}" if chain.paused else ""
        report(
            Event(
                "summary", f"{chain.label}: {len(ready)} step(s) ready{held} (dry run; nothing is pulled)", chain.name
            )
        )
        for step in () if held else ready:
            kind, text = _foretold(verdict(site, chain, step))
            report(Event(kind, text, chain.name, step))
    site.forget()


def explained(site: Site, chain: Chain, steps: Sequence[Step]) -> Iterator[tuple[Step, Reason | None]]:
    """Each step with why it is not done: the hub's reason, or else this machine's."""
    questions, now, examined = site.hub.mailbox.all(), time.time(), 0
    fallout, obstacles = reasons.fallout_of(chain), state.read(site.state / "obstacles.json")
    for step in steps:
        reason = reasons.reason(chain, step, questions, now, fallout)
        if step.id in chain.progress.ready and not chain.fault and (why := site.distrust(chain)):
            reason = Reason(f"{host_name()} will not run this chain: {why}", ("plan", "FILE", "--sign"))
        elif reason is None and step.state == "pending":
            examined += 1
            if examined > _EXAMINED:
                reason = Reason("ready; one of many, so only `show` says whether this machine can run it")
            else:
                reason = _here(step, _hindered(verdict(site, chain, step), obstacles))
        elif step.state == "running" and _holder_died_here(step):
            reason = Reason("the tick that ran it on this host has died", ("chain",))
        yield step, reason


def _hindered(found: Verdict, obstacles: Mapping[str, str]) -> Verdict:
    why = obstacles.get("")
    if isinstance(found, Work):
        why = why or obstacles.get(str(found.directory))
    return Leave(f"the last tick here failed: {why}") if why and not isinstance(found, Leave) else found


def _holder_died_here(step: Step) -> bool:
    claim = step.claim
    return bool(claim.get("lease")) and claim.get("host") == host_name() and not groups.birth(claim.get("pid", 0))


def _foretold(found: Verdict) -> tuple[str, str]:
    if isinstance(found, Leave):
        return "would be left", found.reason
    if isinstance(found, Stale):
        return "would go stale", found.reason
    if isinstance(found, Settle):
        return ("would be done" if found.outcome.verdict == "done" else "would fail"), found.outcome.detail
    return "would run", ""


def _here(step: Step, found: Verdict) -> Reason:
    last = f" (last attempt: {step.detail})" if step.detail else ""
    if isinstance(found, Leave):
        if found.kind == "skipped":
            text = f"ready, but no machine has taken it: {found.reason}{last}"
            return Reason(text, ("skip", step.id), heading="Only if no machine will take it")
        return Reason(f"ready, but {found.reason}{last}", ("chain",), heading="Once that is out of the way")
    if isinstance(found, (Stale, Settle)):
        return Reason("ready; {}: {}".format(*_foretold(found)), ("chain",))
    return Reason(f"ready; waits for a tick{last}", ("chain",))
