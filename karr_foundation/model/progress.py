"""Which steps are ready. Kept up step by step, so that a change costs its edges and not the whole graph."""

from collections.abc import Mapping

from .graph import dependents
from .step import Step

# What a step is to those that need it. A missing or unreadable step is none of these.
_CLEAR = 1  # Done; for a clean-up step, with all of its needs clear too.
_DEAD = 2  # Will never be clear unless somebody steps in.
_OVER = 4  # Has ended, or can never run.
_FLAGS = (_CLEAR, _DEAD, _OVER)


class Progress:
    """An index over `steps`, which its owner changes and then reports through `advance`."""

    def __init__(self, steps: Mapping[str, Step]) -> None:
        self.ready: set[str] = set()
        self.arrivals: list[str] = []
        """Each id as it became ready."""
        self._steps = steps
        self._dependents = dependents(steps.values())
        self._flags = dict.fromkeys(steps, 0)
        self._needs_with = {flag: dict.fromkeys(steps, 0) for flag in _FLAGS}
        self._spread(list(steps))

    def advance(self, step_id: str) -> bool:
        """Take in a step's new state. False if it went backwards; the index must then be built anew."""
        if self._flags[step_id] & ~self._standing(self._steps[step_id]):
            return False
        self._spread([step_id])
        return True

    def can_never_run(self, step_id: str) -> bool:
        return self._steps[step_id].state == "pending" and bool(self._flags[step_id] & _OVER)

    def awaited(self, step: Step) -> list[str]:
        """The needs that hold the step back."""
        wanted = _OVER if step.is_cleanup else _CLEAR
        return [need for need in step.needs if not self._flags.get(need, 0) & wanted]

    def dead_needs(self, step: Step) -> list[str]:
        return [need for need in step.needs if self._flags.get(need, 0) & _DEAD]

    def _standing(self, step: Step) -> int:
        behind_dead = self._needs_with[_DEAD][step.id] > 0
        if step.state in ("failed", "stale"):
            return _DEAD | _OVER
        if step.is_cleanup:
            flags = _DEAD if behind_dead else 0
            if step.state == "done":
                flags |= _OVER | (_CLEAR if self._all(step, _CLEAR) else 0)
            return flags
        if step.state == "done":
            return _CLEAR | _OVER
        return _DEAD | _OVER if behind_dead and step.state == "pending" else 0

    def _all(self, step: Step, flag: int) -> bool:
        return self._needs_with[flag][step.id] == len(step.needs)

    def _spread(self, queue: list[str]) -> None:
        # Flags are only ever gained here, so this ends even on a stored graph with a cycle.
        while queue:
            step = self._steps[queue.pop()]
            if step.state != "pending" or not self._all(step, _OVER if step.is_cleanup else _CLEAR):
                self.ready.discard(step.id)
            elif step.id not in self.ready:
                self.ready.add(step.id)
                self.arrivals.append(step.id)
            if gained := self._standing(step) & ~self._flags[step.id]:
                self._flags[step.id] |= gained
                for later in self._dependents.get(step.id, ()):
                    for flag in _FLAGS:
                        self._needs_with[flag][later] += bool(gained & flag)
                    queue.append(later)
