"""The person of a fault run who accepts cards, and whose first `accept` of each is killed."""

import subprocess
import time

from tests.support.command_line import call
from tests.support.fleet import Machine


class Reviewer:
    def __init__(self, fleet, operator, dice, evidence, timers):
        self._operator, self._dice, self._evidence, self._timers = operator, dice, evidence, timers
        self._hub = fleet.clone("reviewer")
        self._hub.git("clone", "--quiet", operator.app.path, fleet.root / "review/app")
        self._checkout = Machine(fleet, fleet.root / "review/app")
        self._tried, self._is_busy = set(), False

    def accept(self):
        """Begin to accept a card whose step is done, and say whether there is one."""
        cards = self._operator.delivered_cards() - self._tried
        if self._is_busy or not cards:
            return False
        self._tried.add(card := min(cards))
        self._is_busy = True
        self._timers.follow(self._kill_and_repeat(card))
        return True

    def _kill_and_repeat(self, card):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        process = self._checkout.start("accept", card, "--hub", self._hub.path, **streams)
        limit = time.monotonic() + self._dice.uniform(0.3, 3)
        while process.poll() is None and time.monotonic() < limit:
            yield
        process.kill()
        process.wait()
        yield  # A git that it has started may still be at work.
        done = call(self._hub, "accept", card, "--dir", self._checkout.path, code=None)
        self._operator.heard.append((time.time(), done.stderr))
        if done.returncode == 0:
            self._evidence.accepted.add(card)
        self._is_busy = False
