"""What the faults of a fault run have left for later, such as the end of an outage."""

import heapq
import itertools
import time


class Timers:
    """Is true while any action is still to come."""

    def __init__(self):
        self._heap, self._serial = [], itertools.count()

    def __bool__(self):
        return bool(self._heap)

    def later(self, seconds, *actions):
        heapq.heappush(self._heap, (time.monotonic() + seconds, next(self._serial), actions))

    def once(self, condition, *actions):
        """Carry out the actions as soon as the condition holds."""
        self.later(0.5, lambda: self.later(0, *actions) if condition() else self.once(condition, *actions))

    def follow(self, story):
        """Run a generator, which yields whenever it waits, a piece at a time."""
        self.once(lambda: next(story, "ended") == "ended")

    def go_on(self):
        """Carry out the actions that are due."""
        while self._heap and self._heap[0][0] <= time.monotonic():
            for action in heapq.heappop(self._heap)[2]:
                action()
