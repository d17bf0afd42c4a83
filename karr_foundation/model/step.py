"""One step of a chain, with its claim and its result."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

from .environment import EnvValue
from .kinds import Kind, kind_named
from .record import Record, mapping, part, record, stored_as
from .work import COORDINATOR, AgentRun, Work

State = Literal["pending", "running", "done", "failed", "stale"]
STATES: tuple[State, ...] = get_args(State)
Sharing = Literal[False, True, "full"]
"""How much of its output a step shares: none, its end, or all of it."""
ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
DEFAULT_TIMEOUT = 1800
DEFAULT_GRACE = 2.0
"""The seconds that a command gets between SIGTERM and SIGKILL, unless its step has a `grace`."""

# Ticks and operators write these. A plan cannot set them, and a signature does not cover them.
RUNTIME_FIELDS = frozenset(
    (
        "chain state started finished attempts stale_at stale_reason result claim claim_names cancel failures "
        "losses unfinished not_before revision asked holds_place errors runs work past_attempts call"
    ).split()
)


class StepAddress(NamedTuple):
    """Where a step lives in a hub."""

    name: str
    """The chain's name, which is empty for the default chain."""
    step: str


class OfAMachine:
    """Names the machine of a claim, or of an attempt that a step remembers."""

    machine: str | None
    host: str | None

    @property
    def holder(self) -> str | None:
        """The name by which people know the machine that has made the claim."""
        return self.machine or self.host

    @property
    def machine_name(self) -> str:
        """The name that the machine has in the fleet."""
        return self.machine or (self.host or "").partition(".")[0]

    def is_by(self, machine: str) -> bool:
        """Say whether the machine of that name has made the claim."""
        return self.machine_name.casefold() == machine.casefold()


@record
class Claim(Record, OfAMachine):
    """Says who holds, or last held, a step or the coordinator's turn."""

    token: str | None = None
    host: str | None = None
    agent: str | None = None
    machine: str | None = None
    """The holder's name, if its config gives it one."""
    pid: int = 0
    lease: float = 0
    """Seconds of silence after which the claim is lost. Perl karr's claims have none."""
    beat: int | None = None
    """How often the claim has been renewed."""
    stuck: str | None = None
    """Why the holder has failed to stop the command."""
    first: str | None = None
    """If this claim has taken another's place on a step, the token of the claim with which that row began."""
    earlier: int = 0
    """How many claims of that row came before this one. Unlike `attempts`, it counts those that were given back."""
    log_at: int | None = None
    """If the attempt shares its whole output, the time under which its machine files that log."""

    def follows(self, other: "Claim") -> bool:
        """Say whether this claim is known to have been made after the other."""
        return self.first is not None and self.first == (other.first or other.token) and self.earlier > other.earlier


@record
class Member(Record):
    """Says where a step stands in a fan-out. `schemas/step.json` describes each key."""

    group: str = ""
    item: str = ""
    position: int = stored_as("place", 0)
    step: str = ""


@record
class Group(Record):
    """Holds a fan-out's items and limits, in the step that sums it up. `schemas/step.json` describes each key."""

    items: tuple[str, ...] = ()
    max_parallel: int | None = None
    max_failures: int | None = None
    source: str = "{}"
    after: Mapping[str, Sequence[str]] = mapping()
    left_out: Mapping[str, str] = mapping()

    @property
    def budget(self) -> int:
        """How many items may fail, with the group still releasing the steps after it."""
        return self.max_failures or 0


@record
class PlannedAsk(Record):
    """Holds the question that a step will put once it is ready. `schemas/chain.json` describes each key."""

    question: str = ""
    context: str | None = None
    options: tuple[str, ...] = ()
    default: str | None = None
    policy: str = "block"
    deadline: str | None = None
    wait: int | None = None


@record
class PoolUse(Record):
    """Names the pool that a step runs in, and says how many steps may run there at once."""

    name: str = ""
    size: int = 1


@record
class Approval(Record):
    """Holds the signed answer that has released a step. `schemas/step.json` describes each key."""

    question: int = 0
    answer: str = ""
    subject: str = ""
    signature: str = ""


@record
class Call(Record):
    """Names the start that a step has queued for its job. `schemas/step.json` describes each key."""

    number: int = 0
    token: str = ""
    basis: str | None = None
    has_begun: bool = False


@record
class SharedLog(Record):
    """Names the whole output of an attempt, which its machine uploads. `schemas/step.json` describes each key."""

    id: str = ""
    size: int = 0
    too_large: bool = False


@record
class Result(Record):
    """Says what the last attempt at a step came to. `schemas/step.json` describes each key."""

    at: str | None = None
    run: str | None = None
    detail: str | None = None
    exit: int | None = None
    seconds: float | None = None
    outcome: str | None = None
    lost: bool = False
    silent: bool = False
    interrupted: bool = False
    skipped: bool = False
    late: bool = False
    held_by: str | None = None
    owed: bool = False
    output: str | None = None
    log: SharedLog = part(SharedLog)
    outputs: Mapping[str, str] = mapping()
    left_files: tuple[str, ...] = ()
    approval: Approval = part(Approval)


@record
class Step(Record):
    """A step as its ref holds it. `schemas/chain.json` and `schemas/step.json` describe each key."""

    # What was planned.
    id: str
    kind: str
    listed_needs: tuple[str, ...] = stored_as("needs", ())
    needs_all: bool = False
    command: str = ""
    script: str = ""
    ask: PlannedAsk = part(PlannedAsk)
    approvers: tuple[str, ...] = ()
    repo: str = ""
    in_source: bool = False
    ticket: str = ""
    job: str = ""
    params: Mapping[str, EnvValue] = mapping()
    precheck: str | None = None
    condition: str | None = stored_as("if", None)
    start_within: int | None = None
    may_fail: bool = False
    timeout: int | None = None
    grace: float = DEFAULT_GRACE
    retries: int = 0
    retry_delay: float = 0
    retry_max_delay: float | None = None
    rerun_if_lost: bool = False
    when: Literal["always", "failed"] | None = None
    env: Mapping[str, EnvValue] = mapping()
    runs_on: tuple[str, ...] = ()
    lock: Literal["shared", "exclusive"] = "exclusive"
    expect: tuple[str, ...] = ()
    share_output: Sharing | None = None
    on_stall: str | None = None
    pool: PoolUse = part(PoolUse)
    machine: str = ""
    expires: str | None = None
    worktree: bool = False
    verify: str = ""
    fix_rounds: int = 2
    setup: str = ""
    protect: tuple[str, ...] = ()
    allow_empty: bool = False
    member: Member = part(Member)
    group: Group = part(Group)

    # What has happened since: the RUNTIME_FIELDS.
    chain: str | None = None
    state: State
    started: str | None = None
    finished: str | None = None
    attempts: int = 0
    failures: int = 0
    losses: int = 0
    unfinished: int = 0
    not_before: str | None = None
    asked: str | None = None
    stale_at: str | None = None
    stale_reason: str | None = None
    revision: int | None = None
    cancel: str | None = None
    claim_names: tuple[str, ...] = ()
    holds_place: bool = False
    errors: int = 0
    runs: tuple[Mapping[str, Any], ...] = ()
    work: Work = part(Work)
    past_attempts: tuple[Mapping[str, Any], ...] = ()
    call: Call = part(Call)
    claim: Claim = part(Claim)
    result: Result = part(Result)

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "Step":
        """Read a step's document. One without a state is pending."""
        return super().of({"state": "pending", **fields})

    @functools.cached_property
    def needs(self) -> tuple[str, ...]:
        """The ids of the steps that come first, each once."""
        return tuple(dict.fromkeys(self.listed_needs))

    @property
    def traits(self) -> Kind:
        """This step's row in the table of kinds."""
        return kind_named(self.kind)

    @property
    def token(self) -> str | None:
        return self.claim.token

    @property
    def is_cleanup(self) -> bool:
        """Whether the step is ready however its needs end. A handler of failures, with `when: failed`, is one too."""
        return self.when is not None

    @property
    def verify_is_script(self) -> bool:
        """Whether `verify` has several lines, and so runs like a `script`."""
        return has_lines(self.verify)

    @property
    def leaves_code(self) -> bool:
        """Whether the step can leave commits or changes that the steps after it must work on."""
        return self.traits.works_card or self.worktree

    @property
    def agent_runs(self) -> list[AgentRun]:
        return [AgentRun.of(run) for run in self.runs if run.get("verdict") != COORDINATOR]

    @property
    def is_for_a_card_item(self) -> bool:
        """Whether the step belongs to a fan-out over cards."""
        return bool(self.ticket) and self.member.item.endswith(f"#{self.ticket}")

    @property
    def is_suspended_card(self) -> bool:
        """Whether the step's agent has asked about its item's card. The other cards do not wait for the answer."""
        return self.state == "pending" and self.work.suspended and self.is_for_a_card_item

    @property
    def is_group(self) -> bool:
        """Whether the step sums up a fan-out. It needs all of that fan-out's steps, which are its members."""
        return bool(self.group.items or self.group.source != Group.source)

    @property
    def outer_id(self) -> str:
        """The id under which a document lists the step: its group's if it is a member, and otherwise its own."""
        return self.member.group or self.id

    @property
    def item_variables(self) -> dict[str, str]:
        card = {"KARR_CARD": self.ticket} if self.is_for_a_card_item else {}
        return {"KARR_ITEM": self.member.item, **card} if self.member.group else {}

    def name_of(self, need: "Step") -> str:
        """Return the id by which this step refers to a need: the short id if both belong to the same item."""
        is_sibling = (need.member.group, need.member.position) == (self.member.group, self.member.position)
        return need.member.step if is_sibling and need.member.step else need.id

    @property
    def is_excused(self) -> bool:
        """Whether the step has failed in a way that its `may_fail` allows, and so counts as finished."""
        cut_short = bool(self.cancel) or self.result.lost or self.result.interrupted
        return self.may_fail and self.state == "failed" and not cut_short

    @property
    def is_failure(self) -> bool:
        """Whether the step has failed or gone stale, and so holds up the steps after it. An excused one does not."""
        return self.state in ("failed", "stale") and not self.is_excused

    @property
    def is_ruled_out(self) -> bool:
        """Whether a tick has skipped the step for its `if` or `when`. An operator's `skip` sets no `result.run`."""
        return self.state == "done" and self.result.skipped and self.result.run is not None

    @property
    def is_held(self) -> bool:
        """Whether a clean-up, handler or group has gone on without the step, so that only a person can let it run."""
        return self.result.held_by is not None and self.state in ("pending", "stale")

    @property
    def is_stopping(self) -> bool:
        """Whether the step has been cancelled, and its machine has yet to stop the command."""
        return self.state == "running" and bool(self.cancel)

    @property
    def is_calling(self) -> bool:
        """Whether the step waits for a start of its job. It is then `running`, but on no machine."""
        return self.state == "running" and self.traits.calls_job and bool(self.call)

    @property
    def can_be_stopped(self) -> bool:
        """Whether a cancel reaches the step while it runs. It does not reach a claim without a lease."""
        return bool(self.claim.lease) or self.is_calling

    @property
    def is_planned_done(self) -> bool:
        """Whether the plan has marked the step done, which says that its work happened before this chain."""
        return self.state == "done" and not self.finished and not (self.attempts or self.result.skipped)

    @property
    def may_be_running(self) -> bool:
        """Whether the command may still be running. A lost step's may, unless a watchdog must have killed it."""
        return self.state == "running" or (
            self.state == "failed" and self.result.lost and self.result.silent and not self.rerun_if_lost
        )

    @property
    def has_succeeded(self) -> bool:
        """Whether the step is done or excused, and so releases the steps after it."""
        return self.state == "done" or self.is_excused

    @property
    def reads_inputs_file(self) -> bool:
        return "KARR_INPUTS" in self.command or "KARR_INPUTS" in self.script

    @property
    def may_await_answer(self) -> bool:
        """Whether a question can hold the step up: it is a question step, or its agent has asked one."""
        return self.traits.awaits_answer or self.work.suspended

    @property
    def has_yet_to_ask(self) -> bool:
        """Whether the step has a question of its own, which has not been put since it was planned or retried."""
        return bool(self.ask) and self.asked is None

    @property
    def ran_command(self) -> bool:
        """Whether the result comes from a command, and not from a plan, an operator or an answer."""
        return self.result.exit is not None

    @property
    def has_worked(self) -> bool:
        """Whether the result comes from a command, or from a chain that the step has called."""
        return self.ran_command or (self.traits.calls_job and bool(self.token) and "chain" in self.result.outputs)

    @property
    def has_started_command(self) -> bool:
        """Whether any attempt has started the command, or may have. Work that the plan marks as done counts too."""
        if self.traits.calls_job:
            return self.call.has_begun or self.is_planned_done
        if not self.traits.runs_command or self.is_ruled_out:
            return False
        has_ended = self.token and self.state in ("done", "failed") and not self.result.lost
        last_was_no_start = bool(has_ended) and self.result.exit in (None, -1)
        return self.attempts > last_was_no_start or self.is_planned_done

    @functools.cached_property
    def plan(self) -> dict[str, Any]:
        """The keys that were planned, which is what a signature covers."""
        return self.fields_without(RUNTIME_FIELDS)

    @property
    def detail(self) -> str:
        """What became of the step, in words."""
        return (self.stale_reason if self.state == "stale" else self.result.detail) or ""


def has_lines(command: str) -> bool:
    """Say whether a `verify` or a `setup` has several lines, and so runs like a `script`."""
    return "\n" in command.strip()


def order(step_id: str) -> tuple[int, int, str]:
    """Return the sort key of an id: numbers come first, by value, and then names, by code point."""
    if step_id.isascii() and step_id.isdigit():
        digits = step_id.lstrip("0")
        return 0, len(digits), f"{digits} {step_id}"
    return 1, 0, step_id


def natural_order(name: str) -> list[tuple[int, int, str]]:
    """Return the sort key of a name for people, by which web2 comes before web10."""
    return [order(part) for part in re.split("([0-9]+)", name.casefold())]
