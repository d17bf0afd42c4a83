"""Eight clones tick through a job's times, with kills and outages.

The suite goes through 10 times. For more, set TEST_SCHEDULED_TIMES=200, and add `-s` to see the counts.
"""

import collections
import json
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

from karr_foundation.hub.layout import header_ref
from tests.support.clocks import shift_clocks
from tests.support.command_line import call_json
from tests.support.fleet import HUB, finish, script, shell
from tests.support.hubs import lose_reply
from tests.support.jobs import HOUR, MINUTE, NOON, Clock, add_job, stamp
from tests.support.library import executor

TIMES = int(os.environ.get("TEST_SCHEDULED_TIMES", "10"))
ROUNDS = ["killed_after_push", "killed_before_push", "few", "outage", "killed_in_step"]
ROUNDS += ["race", "late", "lost_reply", "idle", "race"]


class Rounds:
    """The things that may happen at a scheduled time, one method each."""

    def __init__(self, fleet, clock):
        self.fleet, self.clock, self.random = fleet, clock, random.Random(1)
        self.clones = [fleet.clone(f"clone-{number}") for number in range(8)]
        self.victim = fleet.root / "victim.pid"
        self.kill = f"kill -9 $(cat {self.victim})"
        self.kills = 0

    def race(self, count=8):
        def tick(machine):
            with executor(machine) as one:
                return one.run()

        with ThreadPoolExecutor(count) as pool:
            return set(pool.map(tick, self.random.sample(self.clones, count)))

    def few(self):
        assert self.race(2) == {0}

    def idle(self):
        """No machine is up."""

    def late(self):
        self.clock.shift += 20 * MINUTE
        self.few()

    def outage(self):
        remote = self.fleet.remote.path
        away = remote.rename(remote.with_name("away"))
        assert self.race(2) == {1}
        away.rename(remote)

    def lost_reply(self):
        lose_reply(self.fleet.remote)
        self.race(2)
        (self.fleet.root / "remote.git.lost").rmdir()
        (self.fleet.remote.path / "hooks" / "reference-transaction").unlink()

    def killed_before_push(self):
        self._killed_in_hook("pre-receive", f"{self.kill}; exit 1")
        self.few()

    def killed_after_push(self):
        """The time is dealt with, and no machine ticks again before the next one."""
        self._killed_in_hook("post-receive", self.kill)

    def killed_in_step(self):
        machine = self._killed(KILL=self.kill)
        with executor(machine) as one:
            assert one.run() == 0

    def _killed_in_hook(self, name, body):
        hook = self.fleet.remote.hook(name, body)
        self._killed()
        hook.unlink()

    def _killed(self, **env):
        """Run the program on one clone, where a hook or the step may kill it."""
        machine = self.random.choice(self.clones)
        shift_clocks(machine, wall=self.clock.shift)
        body = f'echo $$ > {self.victim}; exec {type(machine).program} "$@"'
        machine.program = str(script(self.fleet.root / "victim", body))
        self.kills += finish(machine.start("chain", env=env), None).returncode == -signal.SIGKILL
        return machine


def versions(remote, ref):
    """Every commit that a ref of the remote has had."""
    return remote.git("reflog", "show", "--format=%H", ref).split()


def test_no_time_starts_twice_and_each_is_started_missed_or_skipped(fleet, monkeypatch):
    clock, remote = Clock(monkeypatch), fleet.remote
    remote.git("config", "core.logAllRefUpdates", "always")
    rounds = Rounds(fleet, clock)
    step = shell("work", f'echo $KARR_CHAIN >> {fleet.trace}; eval "$KILL"')
    add_job(rounds.clones[0], step, schedule="@hourly", catch_up="10m", keep=TIMES)
    times = range(NOON, NOON + TIMES * HOUR, HOUR)
    kinds = ROUNDS + rounds.random.choices(ROUNDS, k=TIMES)
    for time, kind in zip(times, [*kinds[: TIMES - 1], "race"], strict=True):
        clock.set(time + 5)
        getattr(rounds, kind)()

    headers = (remote.document(commit) for commit in versions(remote, HUB + header_ref("report")))
    started = {header["id"]: header["scheduled"] for header in headers}
    records = (json.loads(remote.read(commit)) for commit in versions(remote, HUB + "jobs/report"))
    rows = {(row["why"], row["first"], row["last"]) for job in records for row in job.get("passed_over", ())}
    fates = [(time, "started") for time in started.values()]
    fates += [(stamp(time), why) for why, first, last in rows for time in range(first, last + 1, HOUR)]
    counts = collections.Counter(fate for _, fate in fates)
    print(f"{TIMES} times: {dict(counts)}; {rounds.kills} ticks killed; {len(fleet.ran())} steps ran")

    assert sorted(time for time, _ in fates) == list(map(stamp, times))
    assert (counts.keys(), rounds.kills >= 3) == ({"started", "missed", "skipped"}, True)
    assert len(set(fleet.ran())) == len(fleet.ran()) >= len(started) - 1
    history = call_json(fleet.clone("reader"), "history", "--name", "report", "--limit", TIMES)
    assert {row["chain"]: row["scheduled"] for row in history} == started
