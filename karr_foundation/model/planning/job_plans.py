"""Turns a document into a job, a job into a plan, and checks that a chain is what its signed job says."""

from collections.abc import Mapping

from ...documents import reader
from ...documents.checking import Problem, refuse
from ...documents.reader import Document
from ...errors import InvalidDocument
from .. import header_keys
from ..chain import Chain
from ..job import Job
from ..record import replace
from ..stamps import stamp
from . import plan as plans
from . import resuming, sizes
from .fan_out import Finder, Found, keeping
from .parameters import Parameter
from .plan import Plan


def job_of(document: Document, now: float) -> tuple[Job, Plan]:
    """Check a document as a job. The plan that comes with it has no values for required parameters."""
    checked = resuming.checked(document, plans.check(document, lacking_values=True))
    text = "\n".join(document.text_lines)
    found = [] if checked.header.name else [Problem((), "a job needs a 'name'")]
    if checked.timing.get("schedule"):
        required = (name for name, parameter in checked.parameters.items() if parameter.default is None)
        found += [
            Problem(("params", n), f"parameter {n} needs a default, since the schedule gives no value")
            for n in required
        ]
    if why := sizes.why_unstorable({"document": text}, as_yaml=False):
        found.append(Problem((), f"a job stores the whole file, and {why}"))
    refuse(document, found)
    timing = {"expressions" if key == "schedule" else key: value for key, value in checked.timing.items()}
    return Job.of({**timing, "name": checked.header.name, "document": text, "added": stamp(now)}), checked


def plan_of(job: Job, given: Mapping[str, str], find: Finder) -> Plan:
    """Expand a job with values for its parameters. A signed job's chain carries all that is needed to check it."""
    checked = _expanded(job.name, job.document, given, find)
    proof = {"document": job.document, "signature": job.signature} if job.signature else {}
    return checked._replace(header=replace(checked.header, format=2, job=proof, sequence=job.sequence))


def parameters_of(job: Job) -> Mapping[str, Parameter]:
    """Return the parameters that a job's document declares."""
    options = plans.envelope(reader.parse(job.document.encode(), f"job {job.name}"))[1]
    return {name: Parameter.of(declared) for name, declared in options.get("params", {}).items()}


def difference(chain: Chain) -> str | None:
    """Say how a chain differs from the job document in its header, if it does. The caller verifies the signature."""
    try:
        find = keeping(chain.steps, lambda group, selector: Found(()))
        expected = _expanded(chain.name, chain.header.job["document"], chain.header.params, find)
    except InvalidDocument as error:
        return error.problems[0]
    for name, parameter in expected.parameters.items():
        if chain.header.params.get(name) != parameter.default and not parameter.choices and parameter.pattern is None:
            return f"the value of its parameter {name} is not signed, and no `choices` or `pattern` bounds it"
    if {step.id: step.plan for step in expected.steps} != {step.id: step.plan for step in chain.steps.values()}:
        return "a step was altered, added or removed"
    planned, stored = expected.header.fields, chain.header.fields
    same = (
        all(planned.get(key) == stored.get(key) for key in header_keys.FROM_DOCUMENT)
        and expected.header.params == chain.header.params
    )
    return None if same and planned.get("name") == chain.name else "its header was altered"


def _expanded(name: str, text: str, given: Mapping[str, str], find: Finder) -> Plan:
    return plans.check(reader.parse(text.encode(), f"job {name}"), given, find=find)
