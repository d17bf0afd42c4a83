"""Finds all that concerns a person, for `health`, `notify` and the web page alike."""

import contextlib
import functools
import time
from collections.abc import Callable, Mapping, Sequence

from ...hub import notices, own_hubs, start_reasons, starts, waits
from ...hub.hub import Hub
from ...hub.pool_places import why_outside_its_pool
from ...machine import output
from ...model import fleet, own_jobs, stamps
from ...model.chain import Chain
from ...model.declines import Decline
from ...model.job import CLOCK_SLACK, Job
from ...model.question import Question
from ...model.reporting import (
    alerts,
    chain_health,
    job_health,
    machine_health,
    own_health,
    queue_health,
    reasons,
    untaken,
)
from ...model.reporting.alerts import Alert
from ...model.reporting.findings import Finding, Findings, Severity
from ...model.reporting.reasons import Reason
from ...model.running import calls
from ...model.step import Step
from ..context import MachineContext
from . import declines

_QUOTED_LINES = 10
_NOTICE_LISTED_FOR = 86400

Quote = Callable[[Step], Sequence[str]]


def findings(
    machine: MachineContext,
    only: str | None = None,
    *,
    observe: bool = False,
    quote: Quote | None = None,
    now: float | None = None,
) -> Findings:
    """Return the findings in the present view, for the whole hub or `only` one name. It pulls nothing.

    With `observe`, this clone notes which questions it now knows, as a tick must. `quote` gives the end of a failed
    step's output, in place of `last_lines`. An old view can be judged as of the time `now` at which it was fetched.
    """
    quote = quote or functools.partial(last_lines, machine)
    survey = _Survey(machine, only, machine.questions(observe=observe), quote, now or time.time())
    return survey.notices() | survey.chains() | survey.jobs() | (survey.machines() if only is None else {})


def listed(machine: MachineContext, unreachable: str | None = None, now: float | None = None) -> list[Finding]:
    """Return what `health` lists, the problems first. `unreachable` says why the hub could not be pulled.

    An old view makes everything look idle, so the findings that rest on that are then left out. This machine's own
    jobs have gone on meanwhile, so they are judged as they are now.
    """
    every = findings(machine, now=now)
    if unreachable:
        every = _with_present_own_jobs(machine, every)
    found = [one for one in every.values() if one.severity and not (unreachable and one.confirm_after)]
    if unreachable:
        found.insert(0, Finding(alerts.about(None, None, "hub_unreachable", unreachable), "problem", [["doctor"]]))
    return sorted(found, key=lambda finding: finding.severity != "problem")


def _with_present_own_jobs(machine: MachineContext, found: Findings) -> Findings:
    name = machine.config.name
    with contextlib.closing(own_hubs.of_this_clone(machine.hub, machine.warn)) as own:
        own.reload()
        if not own.machines.find(name):
            return found
        jobs = {job.name for job in own.jobs.all() if not own_jobs.is_retired(job)}
        present = findings(MachineContext(own, machine.config, takes_steps=False))
    of_its_jobs = {key: one for key, one in present.items() if one.alert.name in jobs}
    return own_health.renewed(name, found, of_its_jobs, sorted(jobs & machine.config.paused_jobs))


def pull(hub: Hub) -> None:
    """Pull, and again if a chain shows only a part of somebody's push, which would look like damage."""
    hub.pull()
    if torn := [chain.name for chain in hub.live_chains() if chain.header and chain.fault]:
        hub.pull(*torn)


def last_lines(machine: MachineContext, step: Step) -> Sequence[str]:
    """Return the end of a step's output for an alert, as far as this machine has it."""
    return output.last_lines(machine.state, step, _QUOTED_LINES)


class _Survey:
    """Reads the hub for the pure rules in `model/reporting/`, at one moment."""

    def __init__(
        self, machine: MachineContext, only: str | None, questions: Sequence[Question], quote: Quote, now: float
    ) -> None:
        self._quote = quote
        self._machine, self._hub, self._only, self._questions = machine, machine.hub, only, questions
        self._now, self._stuck_after = now, machine.config.stuck_after
        self._confirm_after = min(self._stuck_after / 4, machine_health.LONGEST_CONFIRMATION)
        self._records = machine.hub.machines.all()

    def notices(self) -> Findings:
        standing = (item for item in notices.standing(self._hub).items() if self._wants(item[1].name or ""))
        return {notices.kept_key(key) or key: self._of_notice(key, alert) for key, alert in standing}

    def chains(self) -> Findings:
        hub, questions = self._hub, self._questions
        found: Findings = {}
        for name in filter(self._wants, sorted({*hub.names(), *(question.chain_name for question in questions)})):
            chain = hub.live_chain(name)
            found |= chain_health.of_questions(name, hub.header(name).id, chain, questions, self._now)
            found |= chain_health.of_left_files(name, hub.header(name).id, hub.left_files(name))
            if chain:
                is_followed = bool((job := hub.jobs.find(name)) and job.queue.first) if chain.failures() else False
                found |= chain_health.of_chain(chain, questions, self._now, self._quote, is_followed=is_followed)
                found |= self._stuck(chain) | self._stuck_calls(chain) | self._unrenewed(chain)
        return found

    def jobs(self) -> Findings:
        hub = self._hub
        found = job_health.of_broken({name: why for name, why in hub.jobs.broken().items() if self._wants(name)})
        for job in (job for job in hub.jobs.all() if self._wants(job.name)):
            refusals = {name: one for name, said in self._declines.items() for one in said if one.job == job.name}
            last, last_id = hub.live_chain(job.name), hub.header(job.name).id
            found |= job_health.of_job(job, self._now)
            found |= job_health.blocked(job, last, last_id, refusals, self._now, self._confirm_after)
            found |= self._blocked_queue(job, refusals) if job.queue.first else {}
            found |= own_health.of_job(job, self._records, self._now) if job.each_machine else {}
        strays = own_health.of_strays({job.name: job for job in hub.jobs.all()}, self._records, self._now)
        return found | {key: one for key, one in strays.items() if self._wants(one.alert.name or "")}

    def machines(self) -> Findings:
        config, now = self._machine.config, self._now
        found: Findings = {}
        for record in self._records:
            found |= machine_health.of_record(record, now)
        for name, said in self._declines.items():
            found |= machine_health.of_tasks(name, said, now, config.trouble_after)
        if (episode := self._machine.trouble.current()) and episode.is_told:
            alert = alerts.trouble_alert(config.name, episode.why or "its disk is full", episode.since)
            found["trouble"] = Finding(alert, "problem", [["doctor"]], is_event=False)  # It is sent without the hub.
        for why in (*self._hub.machines.broken(), *self._hub.pools.broken().values()):
            found[why] = Finding(alerts.about(None, None, "record_broken", why), "problem", is_event=False)
        return found

    def _of_notice(self, key: str, alert: Alert) -> Finding:
        """Judge a notice. Its key begins with its time."""
        is_listed = key >= stamps.stamp(self._now - _NOTICE_LISTED_FOR) and alert.event != "job_changed"
        if notices.kept_key(key):  # Nobody can mend that chain, so it is a problem just for long enough to be seen.
            is_new = key >= stamps.stamp(self._now - self._stuck_after)
            severity: Severity | None = "problem" if is_new else "note" if is_listed else None
            return Finding(alert, severity, [["history"]], is_kept=True)
        job = self._hub.jobs.find(alert.name or "") if alert.event == "start_dropped" else None
        if job and self._hub.header(job.name).id == alert.chain and not (job.queue.first or job.each_machine):
            return Finding(alert, "problem", [["job", "show", job.name]])  # No later start has made up for it.
        return Finding(alert, "note" if is_listed else None)

    def _wants(self, name: str) -> bool:
        return self._only in (None, name)

    @functools.cached_property
    def _declines(self) -> dict[str, list[Decline]]:
        """What each machine says that it passes over. This one may have no record, or be unable to push it."""
        said = {record.name: record.declined() for record in self._records if not record.is_silent(self._now)}
        own = self._machine.config.name
        return said | {own: [*said.get(own, ()), *declines.of_machine(self._machine)]}

    @functools.cached_property
    def _fleet(self) -> list[fleet.MachineView]:
        return fleet.machine_views(self._records, self._hub.live_chains(), self._now)

    def _stuck(self, chain: Chain) -> Findings:
        now, questions = self._now, self._questions
        is_young = 0 <= (chain.age(now) or 0) < self._stuck_after
        if is_young or not (idle := chain_health.idle_steps(chain, questions, now)):
            return {}
        if now - (since := chain_health.last_change(chain, idle, questions, now)) < self._stuck_after:
            return {}
        if (steered := waits.steered_at(self._hub, chain, idle)) <= now + CLOCK_SLACK:
            since = max(since, steered)
        if now - since < self._stuck_after:
            return {}
        effects = reasons.failure_effects(chain)
        # If a wrong clock hides the chain's age, this clone must itself see it wait for the whole time.
        confirm_after = self._confirm_after if since else self._stuck_after

        def explain(step: Step) -> Reason:
            reason = self._why_idle(chain, step, effects)
            return reason._replace(fix=(), then=()) if self._hub.is_own else reason  # Such a chain cannot be steered.

        return chain_health.stuck(chain, idle, since, explain, confirm_after)

    def _stuck_calls(self, chain: Chain) -> Findings:
        """Find the calls whose start has been waiting, paused, or over without a tick's notice, for `stuck_after`."""
        hub, now, since = self._hub, self._now, {}
        for step in () if chain.paused else calls.open_calls(chain):
            called = stamps.seconds(step.started) or 0
            is_paused = hub.header(step.job).paused is not None
            if not 0 <= now - called < self._stuck_after and (is_paused or starts.of_call(hub, step).phase != "going"):
                moved = start_reasons.last_move(hub, step.job, hub.jobs.find(step.job), now)
                since[step.id] = max(called if called <= now else 0, moved)
        if not (stuck := [chain.steps[id] for id, moment in since.items() if now - moment >= self._stuck_after]):
            return {}

        def explain(step: Step) -> Reason:
            return start_reasons.of_step(hub, chain, step, now) or Reason("waiting")

        return chain_health.stuck(chain, stuck, min(since[step.id] for step in stuck), explain, self._confirm_after)

    def _blocked_queue(self, job: Job, refusals: Mapping[str, Decline]) -> Findings:
        since, last = start_reasons.last_move(self._hub, job.name, job, self._now), self._hub.live_chain(job.name)
        is_late = self._now - since >= self._stuck_after
        return queue_health.blocked(job, last, refusals, since, is_late, self._confirm_after)

    def _why_idle(self, chain: Chain, step: Step, effects: reasons.FailureEffects) -> Reason:
        """Explain a ready step by the hub; and where the hub knows no worker for it, by what this machine would do."""
        for name, said in self._declines.items():
            for decline in (one for one in said if one.cause == "refusal" and one.is_about(chain, step)):
                return Reason(f"ready, but {name} declines it: {decline.why}", obstructed=True)
        if reason := reasons.reason(chain, step, self._questions, self._now, effects):
            return reason._replace(text=f"ready, but no tick has dealt with it ({reason.text.removeprefix('ready; ')})")
        if reason := why_outside_its_pool(self._hub, step) or start_reasons.of_step(self._hub, chain, step, self._now):
            return reason
        has_workers = any(view.record.seen for view in self._fleet)
        if any(view.record.is_meant_by(step) for view in self._fleet) or (
            has_workers and self._machine.why_not_meant(step)
        ):
            return untaken.why_untaken(self._fleet, chain, step, self._now, is_stuck=True)
        return self._by_this_machine(chain, step)

    def _by_this_machine(self, chain: Chain, step: Step) -> Reason:
        from ..kinds.decisions import Defer  # Only a stuck chain needs the scheduler's code.
        from ..scheduler.admission import probe

        machine = self._machine
        if why := machine.distrust(chain):
            return Reason(f"ready, but {machine.config.name} will not run the chain: {why}", obstructed=True)
        if not isinstance(decision := probe(machine, chain, step), Defer):
            return Reason("ready, but no machine has ticked; see that a worker or cron is running", ("chain",))
        text = f"ready, but no machine has taken it; on {machine.config.name}: {decision.reason}"
        is_in_line = decision.topic in ("lock", "pool")
        return Reason(text, obstructed=not is_in_line, in_line=is_in_line)

    def _unrenewed(self, chain: Chain) -> Findings:
        """Find the claims that have run out for `stuck_after`. A tick elsewhere would have declared them lost."""

        def has_run_out(step: Step, renewed: float | None) -> bool:
            return bool(step.claim.lease) and self._now - (renewed or self._now) > step.claim.lease + self._stuck_after

        found: Findings = {}
        old = [step for step in chain.having("running") if has_run_out(step, stamps.seconds(step.started))]
        for id, renewed in waits.renewed_at(self._hub, chain, old).items():
            if has_run_out(chain.steps[id], renewed):
                found |= chain_health.unrenewed(chain, chain.steps[id], renewed, self._confirm_after)
        return found
