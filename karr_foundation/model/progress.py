"""Works out which steps are ready. An update visits only the steps that a change affects, not the whole graph."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from .approvals import ApprovalIndex
from .graph import dependents, reached
from .shared_map import SharedMap
from .step import Step
from .window import Window, runs_everywhere, windows_of

# Flags that a step passes to the steps that need it. A missing or unreadable step has no flags.
_CLEAR = 1  # It is done, or excused. A clean-up step is clear only if all of its needs are clear too.
_DEAD = 2  # It will never be clear unless somebody steps in.
_OVER = 4  # It has ended, or can never run.


class _Standing(NamedTuple):
    """A step's own flags, and how many of its needs have each flag."""

    flags: int = 0
    clear_needs: int = 0
    dead_needs: int = 0
    over_needs: int = 0


class Progress(NamedTuple):
    """An index over one snapshot of a chain's steps. `after` makes the index of the next snapshot from it."""

    ready: SharedMap[bool]
    """Its keys are the ids of the pending steps that neither a need nor a fan-out's window holds back."""
    standings: SharedMap[_Standing]
    dependents: Mapping[str, Sequence[str]]
    windows: Mapping[str, Window]
    """The window of each fan-out, by the id of its group."""
    group_of: Mapping[str, str]
    """The id of its group, for each step that is a member of one."""
    has_code: bool
    """Whether any step can leave commits that the steps after it must work on."""
    stopping: frozenset[str] = frozenset()
    """The steps that are cancelled and still running."""
    behind_stopping: Mapping[str, str] = {}
    """Maps each step downstream of a `stopping` step to that step. A clean-up waits until it has stopped."""
    approvals: ApprovalIndex = ApprovalIndex()
    calls: tuple[str, ...] = ()
    """The steps that call a job, in whatever state."""

    @classmethod
    def of(cls, steps: Mapping[str, Step]) -> "Progress":
        """Index these steps from scratch."""
        standings = SharedMap(dict.fromkeys(steps, _Standing()))
        group_of = {step.id: step.member.group for step in steps.values() if step.member.group}
        has_code = any(step.leaves_code for step in steps.values())
        blank = cls(SharedMap({}), standings, dependents(steps.values()), windows_of(steps), group_of, has_code)
        stopping = frozenset(step.id for step in steps.values() if step.is_stopping)
        behind = {
            later: id for id in sorted(stopping) for later in reached([id], lambda s: blank.dependents.get(s, ()))
        }
        blank = blank._replace(stopping=stopping, behind_stopping=behind, approvals=ApprovalIndex.of(steps))
        calls = tuple(step.id for step in steps.values() if step.traits.calls_job)
        return blank._replace(calls=calls)._spread(steps, list(steps))

    def after(self, steps: Mapping[str, Step], changed: Collection[str]) -> "Progress":
        """Update the index for `steps`, in which only the runtime fields of the `changed` steps are different."""
        if any(steps[id].is_stopping != (id in self.stopping) for id in changed):
            return Progress.of(steps)
        if any(id in self.windows and self.windows[id].runs_everywhere != runs_everywhere(steps, id) for id in changed):
            return Progress.of(steps)
        windows = dict(self.windows)
        for group, positions in _positions(steps, changed).items():
            before, window = windows[group], windows[group].after_steps(steps, positions)
            turned = (position for position in positions if (position in before.begun) != (position in window.begun))
            if before.is_halted != window.is_halted or any(
                position in before.begun or any(self._has(id, _DEAD) for id in window.items[position])
                for position in turned
            ):
                return Progress.of(steps)  # This changes whether other, unchanged steps can still run.
            windows[group] = window
        progress = self._replace(windows=windows)
        for step_id in changed:
            standing = self.standings[step_id]
            if standing.flags & ~progress._flags(steps[step_id], standing):
                return Progress.of(steps)  # The step has gone backwards, as after a retry.
        return progress._spread(steps, list(changed))

    def can_never_run(self, step: Step) -> bool:
        """Say whether a pending step lies behind one that has failed or gone stale, or its fan-out has halted."""
        return step.state == "pending" and self._has(step.id, _OVER)

    def awaited(self, step: Step) -> list[str]:
        """Return the needs that the step waits for, or else the cancelled step that must stop before this clean-up."""
        wanted = _wanted_of_needs(step, self.standings.get(step.id) or _Standing())
        needs = [id for id in step.needs if not self._has(id, _OVER if self.group_of.get(id) == step.id else wanted)]
        return needs or ([self.behind_stopping[step.id]] if self._awaits_a_stop(step) else [])

    def outer_needs(self, step: Step) -> list[str]:
        """Return the needs of a step, less its members if it is a group."""
        return [need for need in step.needs if self.group_of.get(need) != step.id]

    def dead_needs(self, step: Step) -> list[str]:
        """Return the needs that will not release the step unless somebody steps in. A group's members are left out."""
        return [need for need in self.outer_needs(step) if self._has(need, _DEAD)]

    def dead_members(self, group: Step) -> list[str]:
        """Return the members of a group that have failed, or lie behind a failure. Empty if the step is no group."""
        return [id for id in group.needs if self.group_of.get(id) == group.id and self._has(id, _DEAD)]

    def _awaits_a_stop(self, step: Step) -> bool:
        return step.id in self.behind_stopping and step.is_cleanup

    def _has(self, step_id: str, flag: int) -> bool:
        return step_id in self.standings and bool(self.standings[step_id].flags & flag)

    def _spread(self, steps: Mapping[str, Step], queue: list[str]) -> "Progress":
        """Propagate the flags of the queued steps. Flags are never removed, so this ends even if there is a cycle."""
        examined: set[str] = set()
        standings: dict[str, _Standing] = {}
        while queue:
            step = steps[queue.pop()]
            examined.add(step.id)
            standing = standings.get(step.id) or self.standings[step.id]
            if gained := self._flags(step, standing) & ~standing.flags:
                standings[step.id] = standing._replace(flags=standing.flags | gained)
                for later in self.dependents.get(step.id, ()):
                    # A group sums up its members however they end, so a member that is over counts as clear.
                    passed = gained if step.member.group != later else _CLEAR | _OVER if gained & _OVER else 0
                    flags, clear, dead, over = standings.get(later) or self.standings[later]
                    standings[later] = _Standing(
                        flags, clear + bool(passed & _CLEAR), dead + bool(passed & _DEAD), over + bool(passed & _OVER)
                    )
                    queue.append(later)
        return self._replace(standings=self.standings.changed(standings))._with_ready(steps, examined)

    def _with_ready(self, steps: Mapping[str, Step], examined: set[str]) -> "Progress":
        """Slide the windows, and recompute readiness for the `examined` steps and the items that enter or leave."""
        windows = dict(self.windows)
        for group, positions in _positions(steps, examined).items():
            before = windows[group]
            windows[group] = before.after_endings(
                lambda id: not self._has(id, _OVER) or steps[id].may_be_running, positions
            )
            examined |= {id for p in positions | (before.admitted ^ windows[group].admitted) for id in before.items[p]}
        ready: dict[str, bool | None] = {}
        for step in map(steps.__getitem__, examined):
            standing = self.standings[step.id]
            having_it = standing.over_needs if _wanted_of_needs(step, standing) == _OVER else standing.clear_needs
            released = having_it == len(step.needs) and not self._awaits_a_stop(step)
            has_room = not step.member.group or windows[step.member.group].has_room_for(step.member.position)
            ready[step.id] = (step.state == "pending" and released and has_room and not standing.flags & _OVER) or None
        return self._replace(ready=self.ready.changed(ready), windows=windows)

    def _flags(self, step: Step, standing: _Standing) -> int:
        """Return the flags that a step has, given the flags of its needs."""
        if step.is_failure or self._never_begins(step, standing):
            return _DEAD | _OVER
        if step.is_cleanup:
            flags = _DEAD if standing.dead_needs else 0
            if step.has_succeeded:
                flags |= _OVER | (_CLEAR if standing.clear_needs == len(step.needs) else 0)
            return flags
        if step.has_succeeded:
            return _CLEAR | _OVER
        return _DEAD | _OVER if standing.dead_needs and step.state == "pending" else 0

    def _never_begins(self, step: Step, standing: _Standing) -> bool:
        """Say whether a step belongs to an item that has not begun and will not, and so has nothing to clean up."""
        window = self.windows.get(step.member.group)
        if not window or step.state != "pending" or step.member.position in window.begun:
            return False
        is_ruled_out = standing.dead_needs > 0 and standing.over_needs == len(step.needs)
        return window.is_halted or (is_ruled_out and window.follows_its_item(step))


def _wanted_of_needs(step: Step, standing: _Standing) -> int:
    """Return the flag that each need must have for the step to be ready.

    A handler needs _CLEAR until a need is dead. _OVER would not do: a done clean-up is over while its needs are rerun.
    """
    return _OVER if step.is_cleanup and (step.when == "always" or standing.dead_needs) else _CLEAR


def _positions(steps: Mapping[str, Step], ids: Iterable[str]) -> dict[str, set[int]]:
    """Return the positions of the items that these steps belong to, by group."""
    positions: dict[str, set[int]] = {}
    for member in (steps[id].member for id in ids if steps[id].member.group):
        positions.setdefault(member.group, set()).add(member.position)
    return positions
