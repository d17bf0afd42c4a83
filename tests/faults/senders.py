"""Queues starts of one job from several clones during a fault run, and notes what each command has answered."""

import itertools
import json
import subprocess
import time

from tests.faults.evidence import Sent
from tests.faults.plans import QUEUED
from tests.faults.uptime import BUSY_WORKER
from tests.faults.wires import FileWire
from tests.support.fleet import HUB

_MOST_LOST_ACKS = 5


class Senders:
    """Sends from the machines' clones, where the faults reach the commands, and from a laptop with its own faults."""

    def __init__(self, machines, operator, dice, evidence):
        self._machines, self._operator, self._dice, self._evidence = machines, operator, dice, evidence
        self._remote, self._lease = machines.fleet.remote, machines.uptime.bounds.lease
        self.laptop = machines.fleet.clone("laptop")
        self._wire = FileWire(self.laptop)
        self._cuts = itertools.cycle((False, False, True))
        self._numbers, self._running = itertools.count(), {}
        self._rounds, self._mishap, self._is_last_round = self._round_after_round(), None, False

    @property
    def laptop_is_idle(self):
        return self._mishap is None

    @property
    def are_done(self):
        return not (self._rounds or self._mishap or self._running)

    def go_on(self):
        """Take in the commands that have ended, and go on with the round and with the laptop's fault."""
        for process in [process for process in self._running if process.poll() is not None]:
            self._running.pop(process)()
        self._rounds, self._mishap = _advanced(self._rounds), _advanced(self._mishap)

    def wind_down(self):
        """Begin no further round."""
        self._is_last_round = True

    def lost_ack(self):
        """A start lands, but its reply fails once another start has changed the job. The laptop may then be cut off.

        A push that loses its race, or whose start begins at once, tests less. So the laptop sends until a start waits.
        """

        def mishap():
            for _ in range(_MOST_LOST_ACKS):
                self._wire.hang_reply()
                process, mark = self._send(self.laptop), self._evidence.sent[-1].mark
                yield from self._until_held(process)
                if is_queued := any(start["params"].get("MARK") == mark for start in self._waiting()):
                    yield from self._at_once([])
                    if next(self._cuts):
                        self._wire.cut()
                (self._wire.folder / "held").unlink(missing_ok=True)
                yield from self._until_ended(process)
                if is_queued:
                    break

        return self._befall(mishap())

    def killed_sender(self):
        """A sender is killed in its push, before or after the remote has taken that."""

        def mishap():
            self._dice.choice((self._wire.hang_push, self._wire.hang_reply))()
            process, sent = self._send(self.laptop), self._evidence.sent[-1]
            yield from self._until_held(process)
            sent.killed = True
            process.kill()
            yield from self._until_ended(process)

        return self._befall(mishap())

    def _befall(self, mishap):
        def then_mended():
            yield from mishap
            self._wire.mend()

        if is_idle := self.laptop_is_idle:
            self._mishap = then_mended()
        return is_idle

    def _round_after_round(self):
        while not self._is_last_round:
            yield from self._round()
            limit = time.monotonic() + 2 * self._lease
            while time.monotonic() < limit and not self._is_last_round:
                yield

    def _round(self):
        """One start holds the job at a gate. Those behind it race, and are replaced, unqueued, or made unfit."""
        gate = self._machines.fleet.root / f"gate{next(self._numbers)}"
        gate.touch()
        yield from self._at_once(["-p", f"GATE={gate}"])
        yield from self._at_once(["--key", "newest"], ["-p", "EXTRA=given"], [])
        yield from self._at_once(["--key", "newest"], ["-p", f"FAILS={self._dice.choice((0, 1))}"])
        if plain := [one for one in self._waiting() if "key" not in one and not {"EXTRA", "GATE"} & {*one["params"]}]:
            yield from self._unqueue(self._dice.choice(plain)["number"])
        self._operator.define_the_queued_job(has_extra=False)
        gate.unlink()
        while any("caller" not in start for start in self._waiting()):
            yield from _pause(1)
        while not self._operator.define_the_queued_job(has_extra=True):
            yield from _pause(1)

    def _at_once(self, *commands):
        """Send each command from another clone, as far as there are enough that are awake."""
        hosts = itertools.cycle((yield from self._hosts()))
        yield from self._until_ended(*[self._send(next(hosts), *options) for options in commands])

    def _unqueue(self, number):
        def note(code, _):
            self._evidence.unqueued[QUEUED, number] = code == 0

        host = (yield from self._hosts())[0]
        self._evidence.unqueued[QUEUED, number] = False
        yield from self._until_ended(self._start(host, note, "unqueue", QUEUED, number))

    def _hosts(self):
        while not (hosts := [host for host in self._machines.awake if host.name != BUSY_WORKER and not host.is_copy]):
            yield
        return self._dice.sample(hosts, len(hosts))

    def _send(self, clone, *options):
        def note(code, said):
            sent.code, sent.said, sent.ended = code, said, time.time()
            answers = (json.loads(line) for line in said.splitlines() if line.startswith("{"))
            sent.number = next(answers)["start"] if code == 0 else None

        self._evidence.sent.append(sent := Sent(f"sent{next(self._numbers)}", time.time()))
        return self._start(clone, note, "start", QUEUED, "--queue", "--json", "-p", f"MARK={sent.mark}", *options)

    def _start(self, clone, note, *arguments):
        def take_in():
            self._operator.heard.append((log.stat().st_mtime, said := log.read_text()))
            note(process.returncode, said)

        log = self._machines.fleet.root / f"sender-{next(self._numbers)}-{clone.path.name}.log"
        env = {} if clone is self.laptop else self._machines.clock_of(clone)
        with log.open("w") as file:
            process = clone.start("job", *arguments, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        self._running[process] = take_in
        return process

    def _waiting(self):
        return json.loads(self._remote.read(f"{HUB}jobs/{QUEUED}")).get("queue", {}).get("waiting", [])

    def _until_held(self, process):
        while process in self._running and not self._wire.holding:
            yield

    def _until_ended(self, *processes):
        while self._running.keys() & processes:
            yield


def _advanced(story):
    """Run a generator until it next waits, and return it unless it has ended."""
    return story if story and next(story, "ended") != "ended" else None


def _pause(seconds):
    limit = time.monotonic() + seconds
    while time.monotonic() < limit:
        yield
