"""`ChainStore`, the library's view of one chain and of the run logs."""

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..documents.reader import Document
from ..errors import GitError, KarrError
from ..git.segments import SEGMENT_MAX
from ..hub import runlog, step_update
from ..hub.hub import Hub
from ..hub.layout import chain_prefix
from ..model import precheck, stamps
from ..model.planning import job_files, plan
from ..model.running import attempt
from ..model.steering import amending
from ..model.step import Step, StepAddress, order
from ..operations import amend, clear
from ..operations import plan as planning
from ..operations.actor import Actor
from ..views import history
from .access import Fields, Repository, actor_on, open_hub, output_of, spelled


class ChainStore:
    """Lets a program read and change one chain, which is the default one unless `name` picks another.

    Changes land on the remote or raise. Reads show this clone, and `sync` brings that up to date.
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
        self.hub = open_hub(git)
        self.git = self.hub.repository
        self.name = name or ""
        self.segment_max_bytes = segment_max_bytes
        self.keep_days = keep_days
        self.keep_runs = keep_runs
        self.auto_prune = auto_prune
        chain_prefix(self.name)  # This refuses a name that no chain can have.

    def sync(self) -> None:
        """Pull, and publish the changes that exist only in this clone."""
        self.hub.sync()

    def write_chain(self, steps: Sequence[Mapping[str, Any]], *, force: bool = False, **options: Any) -> str:
        """Replace the chain and return the new id.

        The options are the keys of a header, and `values`, which maps parameter names to values.
        """
        checked, name = self._checked(actor := actor_on(self.hub), steps, options)
        return planning.store(actor, name, checked, force=force).id

    def validate_chain(
        self, steps: Sequence[Mapping[str, Any]], *, force: bool = False, **options: Any
    ) -> list[Fields]:
        """Make every check of `write_chain`, write nothing, and return normalised copies of the steps."""
        checked, name = self._checked(actor := actor_on(self.hub, dry_run=True), steps, options)
        self.hub.reload()
        planning.check_replaceable(actor, name, force=force)
        return [_fields(step) for step in checked.steps]

    @staticmethod
    def parse_chain_document(document: Any) -> tuple[list[Any], Fields]:
        """Split a decoded document into the steps and the options that `write_chain` takes."""
        return plan.envelope(job_files.chain_in(Document(document), ""))

    def header(self) -> Fields:
        """Return the header, which is empty if there is no chain."""
        self.hub.reload()
        return copy.deepcopy(self.hub.header(self.name).fields)

    def steps(self) -> list[Fields]:
        """Return every readable step by id, leftovers of older chains included."""
        self.hub.reload()
        stored = self.hub.stored_steps(self.name)
        for message in self.hub.chain(self.name).broken.values():
            self.hub.warn(message)
        return [_fields(stored[step_id]) for step_id in sorted(stored, key=order)]

    def step(self, id: str | int) -> Fields | None:
        """Return one step, or None if there is no readable one with that id."""
        self.hub.reload()
        step = self.hub.stored_step(StepAddress(self.name, str(id)))
        return _fields(step) if step else None

    def update_step(self, id: str | int, change: Callable[[Fields], Mapping[str, Any] | None]) -> Fields | None:
        """Store the step as `change` returns it, unless that is None. `change` is called again after a lost race."""
        after = step_update.update_step(self.hub, StepAddress(self.name, str(id)), lambda step: change(_fields(step)))
        return _fields(after) if after else None

    def mark_stale(self, id: str | int, reason: str = "") -> Fields | None:
        """Mark a step stale and return it, or return None if it is gone or was stale already."""

        def stale(fields: Fields) -> Mapping[str, Any] | None:
            step = Step.of(fields)
            return None if step.state == "stale" else attempt.gone_stale(step, reason, time.time()).fields

        return self.update_step(id, stale)

    def ready_steps(self) -> list[Fields]:
        """Return the pending steps that are not waiting for a need or a window, and are not held."""
        self.hub.reload()
        return [_fields(step) for step in self.hub.chain(self.name).ready() if not step.is_held]

    def clear_chain(self, *, forget: bool = False) -> int:
        """Move the chain into the history, or with `forget` drop both. Returns how many of its refs were deleted."""
        return clear.clear(actor_on(self.hub), self.name, force=True, forget=forget).refs

    def amend_chain(self, steps: Sequence[Mapping[str, Any]], **options: Any) -> list[str]:
        """Amend the chain, and return the ids of the steps that start afresh. Options are as for `write_chain`."""
        actor = actor_on(self.hub)
        draft = amend.check(actor, self.name, *_document(steps, options))
        return list(amend.store(actor, draft).amendment.renewed)

    def history(self, limit: int | None = None) -> list[Fields]:
        """Return the chains of this name, the present one included, newest first."""
        self.hub.reload()
        return [row.plain() for row in history.rows(self.hub, self.name, limit)]

    def past_chain(self, id: str) -> Fields:
        """Return the `header`, `steps` and `questions` of the chain of this name whose id starts with `id`."""
        self.hub.reload()
        chain = history.find(self.hub, id, self.name)
        asked = [{**q.ask.fields, **q.resolution(time.time())} for q in self.hub.questions_of(chain)]
        steps = [_fields(chain.steps[step_id]) for step_id in sorted(chain.steps, key=order)]
        return {"header": copy.deepcopy(chain.header.fields), "steps": steps, "questions": asked}

    def output(
        self, id: str | int, *, chain: str | None = None, attempt: int | None = None, agent: bool = False
    ) -> bytes:
        """Return what a step of the present chain, or of a past one, has printed. A shared log is downloaded."""
        self.hub.reload()
        return output_of(self.hub, self.name, str(id), chain, attempt, agent=agent)

    def export_chain(self, id: str | None = None, *, keep_done: bool = False) -> Fields:
        """Return the present chain, or a past one, as a document that can be planned."""
        self.hub.reload()
        chain = history.find(self.hub, id, self.name) if id else self.hub.existing(self.name)
        return copy.deepcopy(amending.exported(chain, keep_done=keep_done))

    @staticmethod
    def parse_precheck(expression: str | None) -> dict[str, str] | None:
        """Split a precheck into `fact`, `op` and `value`. Blank text gives None."""
        parsed = precheck.parse(expression)
        return parsed._asdict() if parsed else None

    @staticmethod
    def precheck_holds(step: Mapping[str, Any], facts: Mapping[str, str] | None = None) -> bool:
        """Say whether the step's precheck, if it has one, holds for these facts."""
        parsed = precheck.parse(step.get("precheck"))
        return parsed is None or parsed.holds(facts or {})

    @staticmethod
    def new_run_id() -> str:
        """Make a name for `log_run`."""
        return stamps.run_id(time.time())

    def log_run(self, run: str, /, **fields: Any) -> bool:
        """Append an entry here; the next sync publishes it. A failed write is a warning and False."""
        runlog.log_of(run)  # This refuses text that names no run.
        try:
            self.hub.reload()
            if self.auto_prune and not self.hub.logs.has(run):
                self.hub.pull()
                self.hub.logs.prune(self.keep_days, self.keep_runs, by_clock=False)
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
        """Return the runs that have a log, oldest first."""
        self.hub.reload()
        return list(self.hub.logs.runs())

    def run_entries(self, run: str) -> list[Fields]:
        """Return the entries of a run's log, oldest first."""
        self.hub.reload()
        return self.hub.logs.entries(run)

    def prune_logs(self, *, keep_days: float | None = None, keep_runs: int | None = None) -> list[str]:
        """Drop the runs that retention no longer keeps, on the remote too, and return their names."""
        self.hub.pull()
        days = self.keep_days if keep_days is None else keep_days
        return self.hub.logs.prune(days, self.keep_runs if keep_runs is None else keep_runs, by_clock=True)

    def _checked(self, actor: Actor, steps: Sequence[Mapping[str, Any]], options: Fields) -> tuple[plan.Plan, str]:
        checked = planning.check(actor, *_document(steps, options), options.get("name") or self.name)
        return checked, checked.header.name or self.name


def _document(steps: Sequence[Mapping[str, Any]], options: Fields) -> tuple[Document, dict[str, str]]:
    """Return the document that a caller's arguments describe, and the values for its parameters."""
    keys = {key: value for key, value in options.items() if key != "values"}
    return Document({**keys, "steps": steps}), spelled(options.get("values"))


def _fields(step: Step) -> Fields:
    return copy.deepcopy(step.fields)
