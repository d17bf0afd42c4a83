"""This machine's context for running steps, and how its hub is found."""

import functools
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import KarrError
from ..git.process import Launcher
from ..git.repository import Git, NotARepository
from ..hub.hub import Hub
from ..local import observations
from ..machine import child, notify, trust
from ..machine.config import Config, host_name, state_folder
from ..machine.journal import Journal
from ..machine.source_copies import SourceCopy
from ..machine.trouble import Trouble
from ..model import approvals
from ..model.chain import Chain
from ..model.environment import secrets_in
from ..model.job import Job
from ..model.question import Question
from ..model.step import DEFAULT_GRACE, Approval, Claim, Step
from ..recent import Recent
from .boards import OpenBoards
from .deferrals import Deferrals
from .setbacks import Setbacks
from .sharing.uploader import Uploader
from .upkeep.housekeeping import Housekeeper
from .wakeup import StopRequest, Wakeup

if TYPE_CHECKING:
    from ..machine.agents import Roster
    from ..model.planning.plan import Plan
    from .scheduler.pool_turns import PoolTurns

_AFTER_SIGNAL = 10  # Seconds for which we still wait for the remote after a signal.


def find_hub(given: str | os.PathLike[str] | None, config: Config, *, or_private: bool = False) -> Git:
    """Open the repository that is given, or named by $KARR_HUB or the config, or else the current directory's.

    Outside any repository, the private hub is used if it exists. With `or_private`, it is used unless a hub is named.
    """
    named = given or os.environ.get("KARR_HUB") or (config.hub and config.resolve(config.hub))
    if or_private and not named:
        return private_hub()
    try:
        return Git(named or ".", named=bool(named))
    except NotARepository as error:
        if not named and private_hub_path().is_dir():
            return private_hub()
        hint = "" if named else ". Stand in the hub, or give --hub, $KARR_HUB, or hub: in the config"
        raise KarrError(f"no hub: {error}{hint}") from None


def private_hub_path() -> Path:
    return state_folder() / "hub"


def private_hub() -> Git:
    """Open the hub of a user who has configured none, and make it if need be."""
    if not ((path := private_hub_path()) / "HEAD").exists():
        path.mkdir(parents=True, exist_ok=True)
        Launcher(path).run("init", "--quiet", "--bare")
    return Git(path)


class MachineContext:
    """Holds what all of `execution` and `views` need of this machine: its hub, config, boards, agents and trust."""

    def __init__(self, hub: Hub, config: Config, agent_command: str | None = None, *, takes_steps: bool = True) -> None:
        """`agent_command` works every card, in place of the configured agents."""
        self.hub = hub
        self.takes_steps = takes_steps
        """Whether the hub's steps could run here, so that this machine's directories and locks say why one waits."""
        self.config = config
        self.lease = config.lease
        """The lease by which this tick makes and renews its claims. A tick takes it from the config as it begins."""
        self.agent_command = agent_command
        self.warn = hub.warn
        self.state = hub.state_directory
        self.clone_state = hub.repository.clone_state
        """Where the locks, the trusted sequences and the events lie. A machine's own hub shares them with the real."""
        self.boards = OpenBoards(config, hub.repository, hub.warn)
        self.housekeeper = Housekeeper(hub)
        self.wakeup = Wakeup()
        self.stop = StopRequest(self.wakeup)
        self._extra_grace = 0.0
        self.deferrals = Deferrals()
        self.followers: list[MachineContext] = []
        """Contexts of other threads, which a signal must stop too."""
        self.courier = notify.Courier(self.clone_state, self._notify_command, self.warn, lambda: bool(self.stop))
        self.uploader = Uploader(hub.repository, lambda: self.config, self.warn)
        self.trouble = Trouble(self.state)
        self.unsaved_journals: list[Journal] = []
        """Journals of earlier ticks of this process, still locked, that hold a result which no file would take."""
        self._trust: dict[str, tuple[object, str | None]] = {}
        self._approved: Recent[tuple[bytes, str, tuple[str, ...]], str] = Recent(1000)
        self._remembered: dict[str, tuple[str | None, int | None]] = {}

    @functools.cached_property
    def agents(self) -> "Roster":
        from ..machine import agents  # Only ticket steps and the coordinator need this.

        roster = agents.roster(self.config)
        for warning in roster.warnings:
            self.warn(warning)
        return roster

    @functools.cached_property
    def setbacks(self) -> Setbacks:
        return Setbacks(self.hub)

    @functools.cached_property
    def pool_turns(self) -> "PoolTurns":
        from .scheduler.pool_turns import PoolTurns  # Only a ready step needs this.

        return PoolTurns(self)

    @functools.cached_property
    def environment(self) -> dict[str, str]:
        """The variables that every command starts from."""
        config = str(self.config.path) if self.config.exists else ""
        return child.inherited_environment() | {"KARR_HUB": str(self.hub.directory), "KARR_CONFIG": config}

    def take_up(self, config: Config) -> None:
        """Go on with a changed config. A tick that is under way keeps its lease and its number of jobs."""
        self.config = self.boards.config = config
        self._trust.clear()
        self._approved.clear()
        for cached in ("agents", "environment"):
            vars(self).pop(cached, None)

    def claim(self, token: str) -> Claim:
        """Make a claim in the name of this process."""
        name = self.config.given_name
        return Claim(token=token, host=host_name(), machine=name, pid=os.getpid(), lease=self.lease, beat=0)

    def pause(self) -> str | None:
        """Say who has paused this machine, if anybody has."""
        record = self.hub.machines.find(self.config.name)
        return f"{record.name} is {record.pause_words()}" if record and record.is_paused(time.time()) else None

    def why_not_meant(self, step: Step) -> str | None:
        """Say why a step is for another machine, going by its `machine`, its labels and its secrets."""
        name = self.config.name if self.config.given_name else host_name()
        if step.machine.casefold() not in ("", self.config.name.casefold()):
            return f"is for the machine {step.machine}, and this is {name}"
        if missing := [label for label in step.runs_on if not self.config.has_label(label)]:
            return f"needs a machine with the label {', '.join(missing)}, which {name} lacks"
        if missing := sorted(set(secrets_in(step.env).values()) - self.config.secrets.keys()):
            return f"needs a machine with the secret {', '.join(missing)}, which {name} lacks"
        return None

    def directory(self, repo: str) -> Path:
        """Return where a step's `repo` is on this machine, or raise KarrError if it is not here."""
        bare = "/" not in repo and repo not in (".", "..") and not repo.startswith("~")
        named = self.config.directory_named(repo) if bare else None
        path = named or self.hub.directory / os.path.expanduser(repo)
        if not os.path.isdir(path):
            raise KarrError(f"{repo} is not a directory on {host_name()}")
        return path if repo == "." else path.resolve()

    def questions(self, *, observe: bool = False) -> list[Question]:
        """Return the mailbox as this machine may act on it. With `observe`, it notes which questions it now knows.

        A question is overdue here only once this clone has known it for as long as people were given to answer, so
        that no single wrong clock can hurry a default or an escalation.
        """
        questions = self.hub.mailbox.all()
        timed = {q.id: (f"{q.id} {q.ask.asked}", wait) for q in questions if (wait := q.waiting_time) is not None}
        look = observations.observe if observe else observations.recall
        known = look(self.state, "questions", [key for key, _ in timed.values()])
        too_new = {number for number, (key, wait) in timed.items() if known[key] < wait}
        return [q._replace(too_new=True) if q.id in too_new else q for q in questions]

    def distrust(self, chain: Chain) -> str | None:
        """Say why this machine's `trust` rules the chain out, if it does."""
        signers = self.config.allowed_signers
        if signers is None or not chain.header:
            return None
        version = chain.plan_version, chain.header.signature, chain.header.plan
        if self._trust.get(chain.name, (None,))[0] != version:
            self._trust[chain.name] = version, trust.refusal(chain, signers, self.clone_state, is_own=self.hub.is_own)
        return self._trust[chain.name][1]

    def read_secrets(self, names: frozenset[str]) -> dict[str, bytes]:
        """Return the value of each of these secrets, or raise if one cannot be read."""
        from ..machine import secrets  # Only a step with a secret needs this.

        return {name: secrets.read(self.config, name, self.environment) for name in names}

    def vet(self, job: Job, plan: "Plan") -> None:
        """Raise if this machine must not start a job with that plan. Only `OwnContext` refuses any."""

    def approver_of(self, approval: Step, proof: Approval) -> str | None:
        """Return which of a step's approvers has signed the proof, by this machine's `trust.approvers`."""
        text = approvals.signed_text(proof.subject, proof.question, proof.answer)
        key, keys = (text, proof.signature, approval.approvers), self.config.approvers
        if keys and key not in self._approved and (who := trust.approver(*key, keys)):
            self._approved.add({key: who})
        return self._approved.get(key)

    def source_copy(self, chain: Chain) -> SourceCopy:
        """Return the place of a chain's copy of its source on this machine. It may not be there yet."""
        return SourceCopy.of(self.state, chain.name, str(chain.id))

    def remember_signed(self, chain: Chain) -> None:
        """Note a signed chain before its first claim, so that older chains of its name are refused from then on."""
        version = chain.id, chain.header.sequence  # An amendment keeps the id.
        if self.config.allowed_signers and self._remembered.get(chain.name) != version:
            trust.remember(chain, self.clone_state)
            self._remembered[chain.name] = version

    def interrupt(self, signal: int) -> None:
        """Make the tick end its commands, publish, and return soon. Signal handlers and other threads may call this."""
        self._cut_patience()
        self.stop.make(signal)
        for follower in self.followers:
            follower.interrupt(signal)

    def allow_for_grace(self, longest: float) -> None:
        """Note the longest `grace` of the running commands. After a signal, the remote is needed until they end."""
        self._extra_grace = max(0, longest - DEFAULT_GRACE)
        if self.stop:
            self._cut_patience()

    def finish_uploads(self) -> None:
        """Wait for the uploads of shared output. After a signal they get only a few seconds."""
        if self.stop:
            self._cut_patience()
        self.uploader.finish()

    def _cut_patience(self) -> None:
        self.hub.repository.patience.cut_to(_AFTER_SIGNAL, after=self._extra_grace)
        self.boards.cut_patience_to(self._extra_grace + _AFTER_SIGNAL / 2)

    def forget(self) -> None:
        """Close the boards and clear the trust caches, so that the next tick reads both anew."""
        self.boards.close()
        self._trust.clear()
        self._approved.clear()
        self._remembered.clear()
        vars(self).pop("pool_turns", None)

    def _notify_command(self) -> child.Command | None:
        text = self.config.notify
        return child.Command(text, self.hub.directory, self.environment, notify.TIMEOUT) if text else None
