"""Warns whoever stores a chain or a job of what will hold it up in this hub. The caller has pulled."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

from ..errors import InvalidDocument, KarrError
from ..local import identity
from ..model import fleet_pitfalls, machines
from ..model.job import Job
from ..model.machines import MachineRecord
from ..model.planning import fan_out, formats, job_calls, job_plans
from ..model.planning.job_checks import CheckedJob
from ..model.planning.plan import Plan
from ..model.record import replace
from ..model.step import Step
from ..model.words import listed
from .actor import Actor


def warn_of_chain(actor: Actor, name: str, plan: Plan, *, signed: bool) -> None:
    """Warn of a chain that takes a job's name, and of its steps that nobody may take."""
    job = None if actor.is_coordinator else actor.hub.jobs.find(name)
    if job and job.each_machine:
        actor.warn(f"{name} is also a job that each machine runs by itself. This chain is no run of it")
    elif job:
        actor.warn(
            f"{name} is also a job. This chain does not count as a run of it, and holds up its scheduled times while "
            "it is going. `job start` runs the job, and --name gives this chain another name"
        )
    warn_of_steps(actor, plan.steps, signed=signed, format=formats.of_plan(plan))
    if any(step.traits.calls_job for step in plan.steps):
        for warning in job_calls.doubts(name, plan.steps, {job.name: job for job in actor.hub.jobs.all()}):
            actor.warn(warning)


def warn_of_steps(actor: Actor, steps: Sequence[Step], *, signed: bool, format: int) -> None:
    """Warn of steps that no known worker could take. A fleet with no worker gets no warning, since it is unknown."""
    records = _workers(actor)
    _warn_of_directories(actor, steps, records)
    for warning in fleet_pitfalls.unverifiable(steps, [] if actor.will_tick else records, signed=signed):
        actor.warn(warning)
    if not records:
        return
    if actor.will_tick:
        config = actor.machine.config
        own = MachineRecord(name=config.name, labels=tuple(config.labels), secrets=tuple(config.secrets))
        records.append(replace(own, trust=config.allowed_signers is not None))
    for warning in fleet_pitfalls.untaken(steps, fleet_pitfalls.Workers(records), signed=signed, format=format):
        actor.warn(warning)


def warn_of_jobs(actor: Actor, checked: Sequence[CheckedJob], *, signed: bool) -> None:
    """Warn of the jobs' steps that nobody may take, and of jobs that share a lock. Each warning is given once."""
    records = _workers(actor)
    known: dict[str, Sequence[Step]] = {one.job.name: _placed(one.job, one.plan.steps) for one in checked}
    jobs = {job.name: job for job in (*actor.hub.jobs.all(), *(one.job for one in checked))}
    names_by_warning: dict[str, list[str]] = {}

    def steps_of(job: Job) -> Sequence[Step]:
        if job.name not in known:
            known[job.name] = _steps_of(job)
        return known[job.name]

    for job, plan in checked:
        found: list[str] = []
        steps = list(_on_todays_machines(known[job.name], records))
        collector = dataclasses.replace(actor, warn=found.append)
        if job.each_machine:
            found += fleet_pitfalls.of_own_job(job, steps, records, signed=signed)
            _warn_of_directories(collector, steps, records)
        else:
            warn_of_steps(collector, steps, signed=signed, format=formats.of_plan(plan))
        found += job_calls.doubts(job.name, known[job.name], jobs)
        others = (other for other in jobs.values() if other.name != job.name)
        found += fleet_pitfalls.lock_rivalries(known[job.name], others, steps_of, fleet_pitfalls.Workers(records))
        for warning in found:
            names_by_warning.setdefault(warning, []).append(job.name)
    for warning, names in names_by_warning.items():
        actor.warn(f"job {listed(names)}: {warning}")


def _warn_of_directories(actor: Actor, steps: Sequence[Step], records: Sequence[MachineRecord]) -> None:
    """Warn of directories that are missing here, where no other machine could take the step.

    Only this machine's directories can be seen. An actor that goes on to tick hears of them from its tick, and one
    with `find_cards` has no config by which to look for them.
    """
    machine = actor.machine
    if actor.will_tick or actor.find_cards:
        return
    workers, is_alone = fleet_pitfalls.Workers(records), not actor.hub.remote_url

    def is_only_for_us(step: Step) -> bool:
        clones = (worker.clone for worker in workers.having(step.runs_on, step.machine))
        return not machine.why_not_meant(step) and (is_alone or set(clones) == {identity.clone(machine.state)})

    def why_missing(repo: str) -> str | None:
        try:
            machine.directory(repo)
        except KarrError as error:
            return str(error)
        return None

    for warning in fleet_pitfalls.without_directory(steps, why_missing, is_only_for_us):
        actor.warn(warning)


def _workers(actor: Actor) -> list[MachineRecord]:
    """Return the machines that have had a worker. One that was only paused has a record without labels."""
    return [record for record in actor.hub.machines.all() if record.seen]


def _steps_of(job: Job) -> Sequence[Step]:
    with contextlib.suppress(InvalidDocument):  # A later release may have stored it.
        return _placed(job, job_plans.outline_of(job).steps)
    return ()


def _placed(job: Job, steps: Sequence[Step]) -> Sequence[Step]:
    """Return a job's steps with the labels of the machines that would run them."""
    return [replace(step, runs_on=job.each_machine) for step in steps] if job.each_machine else steps


def _on_todays_machines(steps: Sequence[Step], records: Sequence[MachineRecord]) -> Iterator[Step]:
    """Yield a job's steps, with each placeholder for a machine replaced by the machines that it would get today."""
    groups = {step.id: step for step in steps if step.is_group}
    chosen: dict[str, list[str]] = {}
    for group in {step.member.group for step in steps if step.machine}:
        selector = fan_out.source_of(groups[group])["for_each"]
        unwanted = {name.casefold() for name in selector.get("except", ())}
        chosen[group] = [name for name in machines.selected(records, selector) if name.casefold() not in unwanted]
    seen = set()
    for step in steps:
        if not step.machine:
            yield step
        elif (demand := (step.member.group, step.runs_on, repr(step.env))) not in seen:
            seen.add(demand)  # One step stands for all that ask the same, as the product may be very large.
            yield from (replace(step, id=step.member.group, machine=name) for name in chosen[step.member.group] or [""])
