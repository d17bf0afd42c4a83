"""Says why a step is not done, from what the hub shows and from what this machine knows beyond that."""

from collections.abc import Callable, Sequence

from ..execution.context import MachineContext
from ..execution.kinds.decisions import Decision, Defer, RunCommand
from ..execution.upkeep import declines, obstacles
from ..execution.upkeep.obstacles import Obstacles
from ..hub import start_reasons
from ..hub.pool_places import why_outside_its_pool
from ..local import identity
from ..machine.config import host_name
from ..model import stamps
from ..model.chain import Chain
from ..model.reporting import reasons
from ..model.reporting.reasons import Reason
from ..model.reporting.untaken import why_untaken
from ..model.running.code_sources import constraint
from ..model.step import Step
from .fleet import machine_views

_MOST_PROBED = 200  # Boards and locks are looked at for only this many ready steps.
_TICK = ("chain",)


class Explainer:
    """Explains the steps of one snapshot by rules that are tried in order. The first that gives a reason decides."""

    def __init__(self, machine: MachineContext, chain: Chain, now: float, *, probing: bool) -> None:
        self._machine, self._chain, self._now = machine, chain, now
        probing = probing and machine.takes_steps
        self._probing, self._probes_left = probing, _MOST_PROBED if probing else 0
        self._questions, self._effects = machine.questions(), reasons.failure_effects(chain)
        self._last_tick = obstacles.recall(machine)
        self._fleet = machine_views(machine.hub, now)
        self._refusals = [one for one in declines.of_machine(machine) if one.cause == "refusal"]
        self._has_workers = any(view.record.seen for view in self._fleet)
        self._is_worker = any(view.record.name.casefold() == machine.config.name.casefold() for view in self._fleet)
        self._rules = (
            self._if_past,
            self._if_distrusted,
            self._if_its_tick_died,
            self._if_tied_to_a_machine,
            self._if_calling,
            self._by_the_chain,
            self._by_its_job,
            self._by_its_pool,
            self._if_refused_here,
            self._by_the_fleet,
            self._by_this_machine,
        )

    def reason(self, step: Step) -> Reason | None:
        """Return why a step is not done, or None if it is."""
        if step.state == "done":
            return None
        reason = self._first_reason(step, self._rules)
        if reason and reason.fix == _TICK and any(view.state == "alive" for view in self._fleet):
            return reason._replace(fix=())  # The workers tick by themselves, and this machine may be a laptop.
        return reason

    @staticmethod
    def _first_reason(step: Step, rules: Sequence[Callable[[Step], Reason | None]]) -> Reason | None:
        return next((reason for rule in rules if (reason := rule(step))), None)

    def _if_past(self, step: Step) -> Reason | None:
        if not self._chain.is_past:
            return None
        return Reason(step.detail if step.state in ("failed", "stale") else f"still {step.state} when the chain left")

    def _if_distrusted(self, step: Step) -> Reason | None:
        chain = self._chain
        is_ready = step.id in chain.progress.ready and not chain.fault
        if is_ready and self._machine.takes_steps and (why := self._machine.distrust(chain)):
            return Reason(f"{host_name()} will not run this chain: {why}", ("plan", "FILE", "--sign"))
        return None

    def _if_its_tick_died(self, step: Step) -> Reason | None:
        claim = step.claim
        is_ours = step.state == "running" and claim.lease and claim.host == host_name()
        if is_ours and not claim.stuck and not identity.birth(claim.pid):
            return Reason("the tick that ran it on this host has died", _TICK)
        return None

    def _if_tied_to_a_machine(self, step: Step) -> Reason | None:
        """Name the machine that has the code which a ready step builds on, unless something worse is in the way."""
        if not (self._has_workers and step.id in self._chain.progress.ready and (tie := constraint(self._chain, step))):
            return None
        usual = self._first_reason(step, (self._by_the_chain, self._by_its_pool, self._by_the_fleet))
        return usual._replace(text=f"ready, but {tie}") if usual and not usual.obstructed else usual

    def _by_the_chain(self, step: Step) -> Reason | None:
        """Explain any step except a ready step that only waits for a machine, which the later rules explain."""
        return reasons.reason(self._chain, step, self._questions, self._now, self._effects)

    def _if_calling(self, step: Step) -> Reason | None:
        return self._by_its_job(step) if step.is_calling else None

    def _by_its_job(self, step: Step) -> Reason | None:
        return start_reasons.of_step(self._machine.hub, self._chain, step, self._now)

    def _by_its_pool(self, step: Step) -> Reason | None:
        return why_outside_its_pool(self._machine.hub, step)

    def _if_refused_here(self, step: Step) -> Reason | None:
        """Name a push that the remote has turned down. A machine that only ticks has no record in which to say so."""
        refusal = next((one for one in self._refusals if one.is_about(self._chain, step)), None)
        name = self._machine.config.name
        return Reason(f"ready, but {name} declines it: {refusal.why}", obstructed=True) if refusal else None

    def _by_the_fleet(self, step: Step) -> Reason | None:
        """Explain a step by the workers' records, unless it is meant for this machine and a local probe says more."""
        if not self._has_workers:
            return self._if_its_machine_is_paused(step)
        machine, by_records = self._machine, why_untaken(self._fleet, self._chain, step, self._now)
        is_own = not machine.why_not_meant(step) and (self._is_worker or step.runs_on)
        if not (is_own and (here := self._probed(step))):
            return by_records
        is_only_ours = by_records.obstructed or sum(view.record.is_meant_by(step) for view in self._fleet) == 1
        is_stuck_here = here.obstructed and is_only_ours and not machine.pause()
        return here if is_stuck_here or (by_records.obstructed and not self._is_worker) else by_records

    def _if_its_machine_is_paused(self, step: Step) -> Reason | None:
        """Name the pause of a machine that only ticks. Its record has no labels, but its name is one."""
        for view in self._fleet:
            if view.record.name.casefold() in map(str.casefold, step.runs_on) and view.hindrance(self._chain, step):
                text, fix = f"ready, but {view.record.name} is {view.record.pause_words()}", ("machine", "resume")
                return Reason(text, (*fix, view.record.name), heading="Once it may work again", obstructed=True)
        return None

    def _by_this_machine(self, step: Step) -> Reason:
        if not self._probing:
            return Reason("ready; waits for a tick", _TICK)
        return self._probed(step) or Reason("ready; one of many, so only `show` says whether this machine can run it")

    def _probed(self, step: Step) -> Reason | None:
        """Explain a ready step by what this machine would do with it, unless enough steps have been probed."""
        if not self._probes_left:
            return None
        from ..execution.scheduler.admission import probe  # Only a chain with a ready step needs the scheduler's code.

        self._probes_left -= 1
        return _in_words(step, _with_obstacles(probe(self._machine, self._chain, step), self._last_tick))


def _with_obstacles(decision: Decision, last_tick: Obstacles) -> Decision:
    """Turn a decision into `Defer` if the last tick's pull or push failed, which a local probe cannot detect."""
    why = last_tick.hub
    if isinstance(decision, RunCommand):
        why = why or last_tick.boards.get(str(decision.directory))
    return Defer(f"the last tick here failed: {why}") if why and not isinstance(decision, Defer) else decision


def _in_words(step: Step, decision: Decision) -> Reason:
    """Turn this machine's decision about a ready step into a reason."""
    last = f" (last attempt: {step.detail})" if step.detail else ""
    last += f"; it fails unless started within {stamps.span(step.start_within)}" if step.start_within else ""
    if isinstance(decision, RunCommand):
        return Reason(f"ready; waits for a tick{last}", _TICK)
    if not isinstance(decision, Defer):
        from .dry_run import foretold

        return Reason("ready; {}: {}".format(*foretold(decision)), _TICK)
    if decision.kind == "skipped":
        text = f"ready, but no machine has taken it: {decision.reason}{last}"
        return Reason(text, ("skip", step.id), heading="Only if no machine will take it", obstructed=True)
    text = f"ready, but {decision.reason}{last}"
    return Reason(text, _TICK, heading="Once that is out of the way", obstructed=True)
