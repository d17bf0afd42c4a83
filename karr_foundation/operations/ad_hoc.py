"""Runs one command on each machine with a label, as an ordinary chain that lasts only as long as somebody waits."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence

from ..documents.reader import Document
from ..errors import GitError, KarrError, LostRace, will_pass
from ..execution.scheduler.publisher import StepPublisher
from ..git import backoff
from ..hub import claims, replacing
from ..machine.trust import Signer
from ..model import stamps
from ..model.planning import fan_out, sizes
from ..model.planning import plan as plans
from ..model.record import replace
from ..model.running import awaiting
from ..model.running.attempt import Outcome, settled
from ..model.running.transition import Transition
from ..model.step import Result, Sharing, Step, StepAddress
from . import plan as planning
from .actor import Actor
from .steer import fail_pending

_GROUP = "on"
_LONGEST_PAUSE = 2
_REPORTING_TIME = 15  # Seconds that a machine gets to report a command whose timeout has passed.


def planned(
    actor: Actor, labels: Sequence[str], command: str, within: int, timeout: int | None, sharing: Sharing
) -> plans.Plan:
    """Return the command's plan. A step fails unless it starts `within` seconds, by `start_within` and by `expires`."""
    hub = actor.begin("exec")
    hub.pull()
    if not hub.machines.select(selector := {"machines": list(labels)}):
        raise KarrError(fan_out.no_machine_words(selector))
    group = {"id": _GROUP, "for_each": selector, "max_failures": sizes.MAX_STEPS}
    step = {"command": command, "share_output": sharing, "start_within": within, "timeout": timeout}
    plan = plans.check(Document({"note": command, "steps": [group | step]}), find=actor.finder(""))
    expires = stamps.stamp(math.ceil(time.time() + within))
    steps = tuple(replace(step, expires=expires) if step.machine else step for step in plan.steps)
    return plan._replace(steps=steps, header=replace(plan.header, trigger="exec"))


class AdHocRun:
    """Stores the plan of an `exec` under a unique name, follows its chain, and moves that into the history."""

    def __init__(self, actor: Actor, plan: plans.Plan, sign: Signer | None) -> None:
        self._actor, self._machine, self._hub = actor, actor.machine, actor.hub
        self.name = f"exec-{stamps.token()[:8]}"
        self._unchanged: dict[str, tuple[str | None, float]] = {}
        """The version of each running step, and since when it has had it, on the monotonic clock."""
        planning.store(actor, self.name, plan, sign=sign)

    def follow(self, within: float, ended: Callable[[Step], None]) -> list[Step]:
        """Call `ended` for each step as it ends, and return all steps. Cancel any not started `within` seconds."""
        began, told, failures = time.monotonic(), set[str](), 0
        while True:
            waited, stopping = time.monotonic() - began, bool(self._machine.stop)
            try:
                self._hub.pull(self.name)
                if (stopping or waited >= within) and any(step.state == "pending" for step in self._steps()):
                    why = "it was interrupted" if stopping else f"it was not started within {stamps.span(within)}"
                    fail_pending(self._actor, self.name, lambda step: bool(step.machine), why)
                self._report_the_lost()
                failures = 0
            except GitError as error:
                if stopping or not will_pass(error):
                    raise
                self._machine.warn(str(error))
                failures += 1
            for step in (s for s in self._steps() if s.state not in ("pending", "running") and s.id not in told):
                told.add(step.id)
                ended(step)
            if stopping or (len(told) == len(self._steps()) and not self._hub.chain(self.name).fault):
                break
            pause = backoff.outage_pause(failures) if failures else awaiting.pause(waited, _LONGEST_PAUSE)
            self._machine.wakeup.sleep(pause)
        steps = self._steps()
        if not any(step.state == "running" for step in steps):
            replacing.clear_chain(self._hub, self.name, self._actor.person)
        return steps

    def _steps(self) -> list[Step]:
        chain = self._hub.existing(self.name)
        return sorted((step for step in chain.steps.values() if step.machine), key=lambda step: step.member.position)

    def _report_the_lost(self) -> None:
        """Fail each step that has been silent for its lease, or for longer than its command may take.

        No other machine may be left to do that.
        """
        hub, now, chain, lost = self._hub, time.monotonic(), self._hub.chain(self.name), []
        for step in () if chain.fault else chain.having("running"):
            version = claims.version(hub, StepAddress(self.name, step.id))
            if self._unchanged.get(step.id, (None,))[0] != version:
                self._unchanged[step.id] = version, now
            limit = min(step.claim.lease, (step.timeout or math.inf) + _REPORTING_TIME)
            if now - self._unchanged[step.id][1] >= limit:
                lost.append((step, f"lost: {step.claim.holder} has been silent for {stamps.span(limit)}"))
        if lost:
            publisher = StepPublisher(self._machine, lambda event: None)
            outcomes = ((step, Outcome("lost", why, Result(silent=True))) for step, why in lost)
            with contextlib.suppress(LostRace):  # The machine has spoken after all.
                publisher.publish(
                    [Transition(chain, settled(s, end, publisher.run, time.time())) for s, end in outcomes]
                )
                publisher.close([])
