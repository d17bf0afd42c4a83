"""The names of the hub's refs, how steps and headers are written to them, and how their documents are read."""

import hashlib
import re
from typing import Any

from ..documents import checking
from ..documents.scalars import spelling
from ..documents.writer import dump
from ..errors import InvalidDocument, KarrError
from ..git.namespace import Layout
from ..model.chain import Header
from ..model.job import Job
from ..model.kinds import kind_named
from ..model.machines import MachineRecord
from ..model.planning.formats import NEWEST
from ..model.pool import Pool
from ..model.step import ID, Step
from . import formats

LAYOUT = Layout(
    name="hub",
    shared="refs/karr-foundation/",
    mirror="refs/karr-local/foundation-remote/origin/",
    fetched="refs/karr-local/foundation-fetched/origin/",
    tombstones="refs/karr-local/foundation-deleted/",
    parked="refs/karr-local/foundation-conflict/origin/",
    seals="refs/karr-local/foundation-seal/",
)
DEFAULT_CHAIN = "chain/"
NAMED_CHAINS = "chains/"
JOBS = "jobs/"
JOB_COPIES = "job-copies/"
SOURCES = "sources/"
SETS = "meta/sets"
HISTORY = "history/"
DEFAULT_HISTORY = "_default"  # No chain can have this name.
CLEARED = "meta/cleared"
FORGOTTEN = "meta/forgotten"
LOGS = "log/"
MACHINES = "machines/"
POOLS = "pools/"
QUESTIONS = "questions/"
LAST_QUESTION = "meta/last-question"
NOTICES = "meta/notices"
ANSWERS = "meta/answers"
PROBES = "probe/"
TURN = "planner/turn"
LOGGED_REQUESTS = "planner/logged"


def can_name_chain(name: str) -> bool:
    return bool(ID.fullmatch(name)) and len(name) <= 200


def chain_prefix(name: str) -> str:
    """Return the prefix of a chain's refs, or refuse a name that a ref cannot hold."""
    if name and not can_name_chain(name):
        raise KarrError(f"{checking.shown(name)} cannot name a chain: use letters, digits, - and _")
    return f"{NAMED_CHAINS}{name}/" if name else DEFAULT_CHAIN


def header_ref(name: str) -> str:
    return chain_prefix(name) + "meta"


def step_ref(name: str, step_id: str) -> str:
    return f"{chain_prefix(name)}step/{step_id}"


def job_ref(name: str) -> str:
    chain_prefix(name)  # This refuses a name that no chain can have.
    return JOBS + name


def history_refs(name: str) -> tuple[str, str]:
    """Return the two refs of a name's history: `new`, which entries are added to, and `old`."""
    chain_prefix(name)
    return f"{HISTORY}{name or DEFAULT_HISTORY}/new", f"{HISTORY}{name or DEFAULT_HISTORY}/old"


def step_payload(step: Step) -> bytes:
    return dump(formats.step_as_stored(step.fields))


def header_payload(header: Header) -> bytes:
    return dump(formats.header_as_stored(header.fields))


def read_step(payload: bytes, name: str) -> Step:
    """Parse and check the payload of the step ref `name`."""
    ref, step_id = LAYOUT.shared + name, name.rpartition("/")[2]
    fields = checking.stored(payload, ref, "step", formats.step_as_read)
    if fields.setdefault("id", step_id) != step_id or not ID.fullmatch(step_id):
        raise InvalidDocument([f"{ref}: it holds the step {checking.shown(fields['id'])}"])
    for keys in (required.split("|") for required in kind_named(fields["kind"]).required):
        if fields.keys().isdisjoint(keys):
            raise InvalidDocument([f"{ref}: '{keys[0]}' is missing"])
    for key in (key for key in ("ask", "pool") if isinstance(fields.get(key), str)):
        raise InvalidDocument([f"{ref}: '{key}' must be a mapping once it is stored"])
    return Step.of(fields)


def read_header(payload: bytes, name: str) -> Header:
    """Parse and check the payload of the header ref `name`. A header in a newer format is refused."""
    ref = LAYOUT.shared + name

    def decode(stored: dict[str, Any]) -> dict[str, Any]:
        return formats.header_as_read(_unless_newer(stored, f"{ref}: the chain"))

    return Header.of(checking.stored(payload, ref, "header", decode))


def read_job(payload: bytes, name: str) -> Job:
    """Parse and check the payload of a job's ref, in either form. A job in a newer format is refused."""
    ref = LAYOUT.shared + JOBS + name

    def decode(stored: dict[str, Any]) -> dict[str, Any]:
        return formats.job_as_read(_unless_newer(stored, f"{ref}: the job"))

    job = Job.of(checking.stored_json(payload, ref, "job", decode))
    if job.name != name or not can_name_chain(name):
        raise InvalidDocument([f"{ref}: it holds the job {checking.shown(job.name)}"])
    if problem := next(job.schedule.problems(), None):
        raise InvalidDocument([f"{ref}: {problem.cause}"])
    return job


def _unless_newer(stored: dict[str, Any], subject: str) -> dict[str, Any]:
    """Return a stored document, or raise if its `format` is one that this release does not know."""
    if (number := spelling(stored.get("format") or 1)).isdecimal() and int(number[:9]) > NEWEST:
        raise InvalidDocument([f"{subject} is in format {number}; upgrade git karr-chain to read it"])
    return stored


def read_pool(payload: bytes, name: str) -> Pool:
    return Pool.of(checking.stored_json(payload, LAYOUT.shared + POOLS + name, "pool"))


def machine_ref(name: str) -> str:
    """Return the ref of a machine's record."""
    return MACHINES + escaped_machine(name)


def escaped_machine(name: str) -> str:
    """Spell a machine's name as one part of a ref or a path. The name may be any text, in any case."""
    escaped = re.sub(rb"[^a-z0-9_-]", lambda match: b"%%%02x" % match[0][0], name.casefold().encode(errors="replace"))
    if len(escaped) > 240:  # Git needs a file of that name, with ".lock" after it.
        escaped = escaped[:150] + b"+" + hashlib.sha256(escaped).hexdigest().encode()
    return escaped.decode()


def read_machine(payload: bytes, name: str) -> MachineRecord:
    """Parse and check the payload of a machine's ref, given the last part of that ref's name."""
    ref = LAYOUT.shared + MACHINES + name
    record = MachineRecord.of(checking.stored_json(payload, ref, "machine"))
    if machine_ref(record.name) != MACHINES + name:
        raise InvalidDocument([f"{ref}: it holds the machine {checking.shown(record.name)}"])
    return record
