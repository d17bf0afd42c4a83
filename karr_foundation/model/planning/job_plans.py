"""Turns a document into a job, a job into a plan, and checks that a chain is what its signed job says."""

from collections.abc import Iterator, Mapping

from ...documents import reader
from ...documents.checking import Problem, refuse
from ...documents.reader import Document
from ...documents.writer import dump
from ...errors import InvalidDocument
from .. import header_keys
from ..chain import Chain
from ..job import Job
from ..record import replace
from ..source import Source
from ..stamps import stamp
from ..step import Step
from ..window import first_steps
from . import fan_out, formats, resuming, sizes
from . import plan as plans
from .fan_out import Finder, Found, keeping
from .parameters import Parameter
from .plan import Plan


def outline_of(job: Job) -> Plan:
    """Return the plan of a stored job before any start, with placeholders for the items of its fan-outs."""
    return job_of(parsed(job.name, job.document), 0, job.source)[1]


def job_of(document: Document, now: float, source: Source = Job.source) -> tuple[Job, Plan]:
    """Check a document as a job. The plan that comes with it has no values for required parameters."""
    checked = resuming.checked(document, plans.check(document, lacking_values=True, source=source))
    text = "\n".join(document.text_lines)
    if document.is_derived:  # The job gets a document of its own, which release 0.2 can read too.
        text = dump(document.value, for_people=True).decode().removeprefix("---\n")
    found = [] if checked.header.name else [Problem((), "a job needs a 'name'")]
    if checked.timing.get("schedule"):
        required = (name for name, parameter in checked.parameters.items() if parameter.default is None)
        found += [
            Problem(("params", n), f"parameter {n} needs a default, since the schedule gives no value")
            for n in required
        ]
        found += _empty_fan_outs(checked)
        doubts = (document.message(*doubt) for doubt in _unbounded_fan_outs(document, checked))
        checked = checked._replace(warnings=(*checked.warnings, *doubts))
    if why := sizes.why_unstorable({"document": text}, as_yaml=False):
        found.append(Problem((), f"a job stores the whole file, and {why}"))
    refuse(document, found)
    timing = {"expressions" if key == "schedule" else key: value for key, value in checked.timing.items()}
    number = max(formats.of_plan(checked), 3 if "each_machine" in timing else 1)
    newer = {"format": number} if number > 2 else {}
    job = Job.of({**timing, **newer, "name": checked.header.name, "document": text, "added": stamp(now)})
    return replace(job, source=source), checked


def _empty_fan_outs(plan: Plan) -> Iterator[Problem]:
    """Find the parameters whose default, which is all that a schedule has, would leave a fan-out without items."""
    for group in (step for step in plan.steps if step.is_group):
        name = _selector(group).get("param", "")
        if name and (default := plan.parameters[name].default) is not None and not fan_out.items_in(default):
            why = f"parameter {name} needs a default with an item for the group {group.id}"
            yield Problem(("params", name), f"{why}, since the schedule gives no value")


def _unbounded_fan_outs(document: Document, plan: Plan) -> Iterator[Problem]:
    """Warn of each fan-out in which one dead machine would keep the job from all its later times."""
    if plan.header.cancel_after:
        return
    steps, locations = {step.id: step for step in plan.steps}, plans.step_locations(document)
    for group in (step for step in plan.steps if step.is_group and "machines" in _selector(step)):
        on_machines = [id for id in group.needs if steps[id].machine and steps[id].member.group == group.id]
        if not all(steps[id].start_within for id in first_steps(steps, on_machines)):
            yield Problem(
                (*locations.get(group.id, ("steps", 0)), "for_each"),
                f"step {group.id}: while one of its machines is down the chain waits, and no later time starts on any "
                "machine; give the step a `start_within`, or the job a `cancel_after`",
            )


def _selector(group: Step) -> Mapping[str, str]:
    """Return a group's `for_each`, or nothing if that is a plain list."""
    selector = fan_out.source_of(group)["for_each"]
    return selector if isinstance(selector, Mapping) else {}


def plan_of(job: Job, given: Mapping[str, str], find: Finder, inherited: Mapping[str, str] = {}) -> Plan:
    """Expand a job with values for its parameters. A signed job's chain carries all that is needed to check it."""
    find = fan_out.content_with_no_card(find)
    checked = plans.check(parsed(job.name, job.document), given, inherited=inherited, find=find, source=job.source)
    proof = {"document": job.document, "signature": job.signature} if job.signature else {}
    header = replace(checked.header, format=2, job=proof, sequence=job.sequence, timezone=_zone(checked))
    return checked._replace(header=header)


def parameters_of(job: Job) -> Mapping[str, Parameter]:
    """Return the parameters that a job's document declares."""
    options = plans.envelope(parsed(job.name, job.document))[1]
    return {name: Parameter.of(declared) for name, declared in options.get("params", {}).items()}


def difference(chain: Chain, *, is_own: bool = False) -> str | None:
    """Say how a chain differs from the job document in its header, if it does. The caller verifies the signature.

    `is_own` says that the chain is in a machine's own hub, where only a job with `each_machine` belongs.
    """
    try:
        find = keeping(chain.steps, lambda group, selector: Found(()))
        document = parsed(chain.name, chain.header.job["document"])
        expected = plans.check(document, chain.header.params, find=find, source=chain.header.source)
    except InvalidDocument as error:
        return error.problems[0]
    if ("each_machine" in expected.timing) != is_own:
        return "its job's key 'each_machine' was added or removed"
    if why := why_unbounded(expected.parameters, chain.header.params):
        return why
    if {step.id: step.plan for step in expected.steps} != {step.id: step.plan for step in chain.steps.values()}:
        return "a step was altered, added or removed"
    # Release 0.2 stores every job's chain in format 2, and without its zone.
    if chain.header.format not in (3 if chain.header.source else 2, max(2, formats.of_plan(expected))):
        return "the key 'format' was added to its header, or altered"
    if chain.header.timezone != _zone(expected) and (chain.header.format, chain.header.timezone) != (2, "UTC"):
        return "the key 'timezone' was added to its header, or altered"
    planned, stored = expected.header.fields, chain.header.fields
    same = (
        all(planned.get(key) == stored.get(key) for key in header_keys.FROM_DOCUMENT)
        and expected.header.params == chain.header.params
    )
    return None if same and planned.get("name") == chain.name else "its header was altered"


def why_unbounded(declared: Mapping[str, Parameter], values: Mapping[str, str]) -> str | None:
    """Say which value a job's signature does not vouch for, if there is one."""
    for name, parameter in declared.items():
        if values.get(name) != parameter.default and not parameter.choices and parameter.pattern is None:
            return f"the value of its parameter {name} is not signed, and no `choices` or `pattern` bounds it"
    return None


def _zone(plan: Plan) -> str:
    """Return the time zone that a job's document gives. The one in the job's record is not signed."""
    return str(plan.timing.get("timezone", "UTC"))


def parsed(name: str, text: str) -> Document:
    """Read the text that a job has stored as its document."""
    return reader.parse(text.encode(), f"job {name}")
