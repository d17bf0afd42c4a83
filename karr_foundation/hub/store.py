"""`ChainStore`, the library's view of one chain and of the run logs."""

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..documents.reader import Document
from ..documents.writer import dump
from ..errors import GitError, KarrError, LostRace
from ..git.segments import SEGMENT_MAX
from ..model import attempt, plan, precheck, stamps
from ..model.step import Step, order, updated
from . import rewrites, runlog
from .hub import Hub, Repository
from .refs import read_step

Fields = dict[str, Any]


class ChainStore:
    """Changes to the chain land on the remote or raise. Reads show this clone; `sync` brings it up to date.

    `name` picks a named chain, and with it the prefix of the refs.
    """

    def __init__(
        self,
        git: Repository | Hub,
        *,
        name: str | None = None,
        segment_max_bytes: int = SEGMENT_MAX,
        keep_days: float = runlog.KEEP_DAYS,
        keep_runs: int = runlog.KEEP_RUNS,
        auto_prune: bool = True,
    ) -> None:
        self.hub = git if isinstance(git, Hub) else Hub(git)
        self.git = self.hub.git
        self.name = name or ""
        self.segment_max_bytes = segment_max_bytes
        self.keep_days = keep_days
        self.keep_runs = keep_runs
        self.auto_prune = auto_prune
        self._stored = self.hub.stored(self.name)

    def sync(self) -> None:
        """Pull, and publish what is only here."""
        self.hub.refs.sync()

    def write_chain(self, steps: Sequence[Mapping[str, Any]], *, force: bool = False, **options: Any) -> str:
        """Replace the chain and return the new id. Options: limits, note, planner, deadline, name."""
        checked, name = self._checked(steps, options)
        return rewrites.write_chain(self.hub, name, checked, force=force).id

    def validate_chain(
        self, steps: Sequence[Mapping[str, Any]], *, force: bool = False, **options: Any
    ) -> list[Fields]:
        """Make every check of `write_chain`, write nothing, and return normalised copies of the steps."""
        checked, name = self._checked(steps, options)
        self.hub.refs.reload()
        rewrites.check_replaceable(self.hub, name, force=force)
        return [_fields(step) for step in checked.steps]

    @staticmethod
    def parse_chain_document(document: Any) -> tuple[list[Any], Fields]:
        """Split a decoded document into the steps and the options that `write_chain` takes."""
        return plan.envelope(Document(document))

    def header(self) -> Fields:
        self.hub.refs.reload()
        return copy.deepcopy(dict(self._stored.view().header))

    def steps(self) -> list[Fields]:
        """Every readable step, leftovers of older chains included, by id."""
        self.hub.refs.reload()
        stored = self._stored.stored()
        for message in self._stored.view().broken.values():
            self.hub.warn(message)
        return [_fields(stored[step_id]) for step_id in sorted(stored, key=order)]

    def step(self, id: str | int) -> Fields | None:
        self.hub.refs.reload()
        step = self._stored.stored().get(str(id))
        return _fields(step) if step else None

    def update_step(self, id: str | int, change: Callable[[Fields], Mapping[str, Any] | None]) -> Fields | None:
        """Write what `change` makes of the step; it is called again after a lost race, and None declines."""
        refs, name, header = self.hub.refs, self._stored.step_ref(str(id)), self._stored.header_ref

        def versions() -> tuple[str | None, str | None]:
            return refs.refs.get(name), refs.refs.get(header)

        def update() -> Fields | None:
            seen, step = versions(), self._stored.stored().get(str(id))
            wanted = change(_fields(step)) if step else None  # Not under the lock: it may be slow, or use the hub.
            if step is None or wanted is None:
                return None
            # The header vouches for `chain` and `revision`; without them the whole chain would look torn.
            kept = {"id": step.id, "chain": wanted.get("chain") or step.get("chain"), "revision": step.get("revision")}
            after = read_step(dump(updated(wanted, kept)), name)
            if after.state == "running" and step.state != "running" and after.token == step.token:
                after = after.changed(claim={"token": stamps.token()})  # Or two equal claims would both win.
            with refs.locked():
                if versions() != seen:
                    raise LostRace(f"step {step.id} changed while the update was worked out")
                refs.publish(self._stored.drafts([after]), guards=[header])
            return _fields(after)

        refs.pull()
        return refs.until_won(update)

    def mark_stale(self, id: str | int, reason: str = "") -> Fields | None:
        """Returns the step, or None if it is gone or was stale already."""

        def stale(fields: Fields) -> Mapping[str, Any] | None:
            step = Step.of(fields)
            return None if step.state == "stale" else attempt.gone_stale(step, reason, time.time()).fields

        return self.update_step(id, stale)

    def ready_steps(self) -> list[Fields]:
        self.hub.refs.reload()
        return [_fields(step) for step in self._stored.view().ready()]

    def clear_chain(self) -> int:
        """Remove the header and every step, and return how many refs went."""
        return rewrites.clear_chain(self.hub, self.name)

    @staticmethod
    def parse_precheck(expression: str | None) -> dict[str, str] | None:
        parsed = precheck.parse(expression)
        return parsed._asdict() if parsed else None

    @staticmethod
    def precheck_holds(step: Mapping[str, Any], facts: Mapping[str, str] | None = None) -> bool:
        parsed = precheck.parse(step.get("precheck"))
        return parsed is None or parsed.holds(facts or {})

    @staticmethod
    def new_run_id() -> str:
        return stamps.run_id(time.time())

    def log_run(self, run: str, /, **fields: Any) -> bool:
        """Append an entry here; the next sync publishes it. A failed write is a warning and False."""
        log = runlog.log_of(run)
        try:
            self.hub.refs.reload()
            if self.auto_prune and log not in self.hub.refs.refs:
                self.prune_logs()
        except GitError as error:
            self.hub.warn(f"old run logs were not pruned: {error}")
        try:
            self.hub.logs.append(
                run, [{**fields, "ts": fields.get("ts") or stamps.stamp(time.time())}], self.segment_max_bytes
            )
        except (KarrError, OSError) as error:
            self.hub.warn(f"an entry was not added to the log of run {run}: {error}")
            return False
        return True

    def run_ids(self) -> list[str]:
        self.hub.refs.reload()
        return list(self.hub.logs.runs())

    def run_entries(self, run: str) -> list[Fields]:
        self.hub.refs.reload()
        return self.hub.logs.entries(run)

    def prune_logs(self, *, keep_days: float | None = None, keep_runs: int | None = None) -> list[str]:
        """Drop the runs that retention no longer keeps, on the remote too, and return their names."""
        self.hub.refs.pull()
        days = self.keep_days if keep_days is None else keep_days
        return self.hub.logs.prune(days, self.keep_runs if keep_runs is None else keep_runs)

    def _checked(self, steps: Sequence[Mapping[str, Any]], options: Fields) -> tuple[plan.Plan, str]:
        checked = plan.check(Document({**options, "steps": steps}))
        for warning in checked.warnings:
            self.hub.warn(warning)
        return checked, checked.options.get("name", self.name)


def _fields(step: Step) -> Fields:
    return copy.deepcopy(dict(step.fields))
