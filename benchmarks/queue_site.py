"""A hub with a bare remote, workers and stored jobs, whose commands note when they have run."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from bench import PROGRAM, Bench, command, require
from push_log import PushLog
from workers import working

from karr_foundation import ChainStore, Git, Jobs

_PATIENCE = 600


class Site:
    """Gives all orders from a clone with no worker, since a command in a worker's clone would wake that worker."""

    def __init__(self, bench: Bench, workers: int) -> None:
        self._bench = bench
        self.remote = bench.repository(bare=True)
        self.log = PushLog(self.remote)
        self.desk = bench.repository(self.remote)
        self._clones = [bench.repository(self.remote) for _ in range(workers)]
        self._marks = bench.folder() / "marks"
        self._marks.touch()
        for clone in self._clones:
            bench.count_trips(clone)

    @contextlib.contextmanager
    def working(self, settings: str = "") -> Iterator[None]:
        with working(self._bench, self._clones, settings):
            yield

    def order(self, *words: object) -> None:
        command(self.desk, PROGRAM, *words)

    def add_job(self, name: str, steps: Sequence[Mapping[str, Any]], *, paused: bool = False) -> None:
        with Git(self.desk) as git:
            Jobs(git).add({"name": name, "params": {"N": {"default": "0"}}, "steps": steps})
        if paused:
            self.order("pause", "--name", name)

    def queue(self, name: str, numbers: range) -> None:
        with Git(self.desk) as git:
            for number in numbers:
                Jobs(git).queue(name, {"N": number})

    def marking(self, id: str, worker: int, then: str = "") -> dict[str, Any]:
        """Return a step of a job that notes its id, the value of `N` and the time, and `then` runs further commands."""
        mark = f"echo {id} $N $(date +%s.%N) >>'{self._marks}'"
        return {"id": id, "runs_on": f"w{worker}", "command": f"{mark}; {then}" if then else mark}

    def marks(self, count: int) -> list[tuple[str, int, float]]:
        """Wait until that many commands have run, and return what they have noted."""
        self.until(lambda: len(self._marks.read_text().splitlines()) >= count, f"fewer than {count} commands have run")
        lines = self._marks.read_text().splitlines()
        require(len(lines) == count, f"{len(lines)} commands have run, and not {count}")
        return [(id, int(number), float(moment)) for id, number, moment in map(str.split, lines)]

    def states(self, name: str) -> set[str]:
        """Return the states that the steps of a job's chain have on the remote."""
        with Git(self.remote) as git:
            return {step["state"] for step in ChainStore(git, name=name).steps()}

    def until_done(self, name: str) -> None:
        self.until(lambda: self.states(name) == {"done"}, f"the chain of {name} is not done")

    def until(self, condition: Callable[[], bool], complaint: str) -> None:
        limit = time.monotonic() + _PATIENCE
        while not condition():
            require(time.monotonic() < limit, complaint)
            time.sleep(0.25)
