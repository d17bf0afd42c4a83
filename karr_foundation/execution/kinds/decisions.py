"""What the handler of a kind is given, and the decisions that it can come to."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from ...machine.child import Exit
from ...machine.locks import HeldLocks
from ...machine.source_copies import SourceCopy
from ...model.chain import Chain
from ...model.question import Ask, Question
from ...model.running.attempt import Outcome
from ...model.source import Files
from ...model.start_queue import Start
from ...model.step import DEFAULT_GRACE, Call, Step
from ...model.work import Work
from ..context import MachineContext
from ..events import Deferral


class ReadyStep(NamedTuple):
    """A step whose needs are met, and that this machine may take."""

    machine: MachineContext
    chain: Chain
    step: Step
    directory: Path
    """Where the step's `repo` is here. For a step that needs no directory, this is the hub's."""
    locks: HeldLocks


class Defer(NamedTuple):
    """The step stays pending, and nothing is written."""

    reason: str
    kind: Deferral = "requeued"
    due_in: float | None = None
    """The seconds until the step can run, if only time is missing."""
    topic: str | None = None
    """If `reason` holds a countdown, this is a fixed key for it, so that `run` prints the message only once."""


class GoStale(NamedTuple):
    """The step no longer fits the facts, and will not run."""

    reason: str


class Finish(NamedTuple):
    """The step ends without a command."""

    outcome: Outcome
    questions: tuple[Question, ...] = ()
    """The questions that settle the step. They are marked as spent."""
    is_attempt: bool = True
    """Whether this counts as an attempt by this machine. Ruling a step out by its `if` or `when` does not."""


class AskQuestion(NamedTuple):
    """The step's own question is put into the mailbox, and the step stays pending."""

    ask: Ask
    superseded: tuple[Question, ...]
    """The questions that the step asked before a retry. They are spent, so that an old answer approves nothing."""


class CallJob(NamedTuple):
    """The step waits for a start of its job from now on, and holds nothing on any machine."""

    call: Call
    start: Start | None
    """The start to queue, or None if the step rejoins the one that it has queued before."""


class NeededSource(NamedTuple):
    """The source that must be unpacked before a command starts."""

    copy: SourceCopy
    tree: str
    load: Callable[[], Files]
    """This reads the tree, and may be called from any thread."""


class RunCommand(NamedTuple):
    """The step is claimed, and this command runs."""

    text: str
    directory: Path
    variables: Mapping[str, str]
    timeout: float
    claim_name: str | None = None
    """The name under which an agent claims its card."""
    streams_json: bool = False
    """Whether the output is Claude Code's stream, of which only the readable text is kept."""
    judge: Callable[[Exit, bytes], Outcome] | None = None
    """This decides the outcome in place of the exit status, given the end of the output. It may use git."""
    is_script: bool = False
    """Whether the text is run from a file, by bash or its #! line, in place of `/bin/sh -c`."""
    inputs_json: str = "{}"
    """The content of $KARR_INPUTS."""
    secrets: tuple[bytes, ...] = ()
    """These values are masked in all that the command prints."""
    prepare: Callable[[], None] | None = None
    """This runs once the claim has landed, and may use git. If it raises KarrError, the command does not start."""
    agent: str | None = None
    work: Work | None = None
    """The step's work as it is stored with the claim, so that it is known after a crash."""
    questions: tuple[Question, ...] = ()
    """The answered questions that the command takes in, and that the claim spends."""
    grace: float = DEFAULT_GRACE
    """The seconds between SIGTERM and SIGKILL, if the command is stopped."""
    source: NeededSource | None = None
    preamble: str = ""
    """Shell text on one line, which the command's shell runs first."""


Decision = Defer | GoStale | Finish | AskQuestion | CallJob | RunCommand
