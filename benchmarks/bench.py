"""Scratch repositories, timed commands, and the check that a chain was really run."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from karr_foundation import ChainStore, Git

PROGRAM = str(Path(sys.executable).with_name("git-karr-chain"))

Graph = Mapping[str, Sequence[str]]
"""What each step needs."""
Figures = Iterator[tuple[str, str]]


class Timed(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def line(length: int) -> Graph:
    return {f"s{n}": [f"s{n - 1}"] if n else [] for n in range(length)}


def independent(count: int) -> Graph:
    return {f"s{n}": [] for n in range(count)}


def steps(graph: Graph, **fields: Any) -> list[dict[str, Any]]:
    return [
        {"id": id, "kind": "shell", "command": "/bin/true", "needs": needs, **fields} for id, needs in graph.items()
    ]


def command(directory: Path, *words: object) -> Timed:
    """Run it to a successful end. The memory is the peak of its largest process."""
    with tempfile.TemporaryFile() as output:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, words)), cwd=directory, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        said = output.read().decode()
    require(process.returncode == 0, f"{words} failed:\n{said[-2000:]}")
    return Timed(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), said)


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise SystemExit(f"The work was not done: {complaint}")


def require_done(repository: Path, count: int) -> None:
    with Git(repository) as git:
        done = [step for step in ChainStore(git).steps() if step["state"] == "done" and step["attempts"] == 1]
    require(len(done) == count, f"{len(done)} of {count} steps ran once in {repository}")


class Bench:
    def __init__(self, root: Path, repeat: int) -> None:
        self.root = root
        self.repeat = repeat
        self._trips = root / "round-trips"
        # Maintenance that git would detach runs in the foreground, so it is paid for by whoever caused it.
        (root / "gitconfig").write_text("[user]\nname = bench\nemail = bench@example.org\n[gc]\nautoDetach = false\n")
        (root / "config.yml").write_text("")
        os.environ.pop("KARR_HUB", None)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["XDG_CACHE_HOME"] = str(root / "cache")
        os.environ.update(
            GIT_CONFIG_GLOBAL=str(root / "gitconfig"), GIT_CONFIG_NOSYSTEM="1", KARR_CONFIG=str(root / "config.yml")
        )

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.root))

    def repository(self, remote: Path | None = None, *, bare: bool = False) -> Path:
        path = self.folder()
        command(path, "git", "init", "--quiet", *["--bare"] * bare)
        if remote:
            command(path, "git", "remote", "add", "origin", remote)
        return path

    def file(self, chain: Sequence[Mapping[str, Any]]) -> Path:
        path = self.folder() / "chain.json"
        path.write_text(json.dumps(chain))
        return path

    def run(self, repository: Path, chain: Sequence[Mapping[str, Any]], jobs: int = 1) -> float:
        words = PROGRAM, "run", self.file(chain), "--jobs", jobs
        seconds = self.with_no_cache(lambda: command(repository, *words).seconds)
        require_done(repository, len(chain))
        return seconds

    def with_no_cache(self, work: Callable[[], float]) -> float:
        """Time some work as a user's first run would be, with no document known to have passed its check."""
        with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(self.folder())):
            return work()

    def release(self, version: str) -> str:
        """Install a release as the tests do, and return its program."""
        install = "import sys, pathlib; from tests.support.released import install_release as install; "
        install += "print(install(sys.argv[1], pathlib.Path(sys.argv[2])).program)"
        return command(Path(__file__).parents[1], sys.executable, "-c", install, version, self.folder()).output.strip()

    def count_trips(self, clone: Path, delay: float = 0) -> None:
        """From now on, note each fetch and push of this clone, and let the remote answer after `delay`."""
        self._trips.write_text("")
        for service, word in (("upload", "fetch"), ("receive", "push")):
            wrapper = f"echo {word} >>'{self._trips}'; sleep {delay}; git {service}-pack"
            command(clone, "git", "config", f"remote.origin.{service}pack", wrapper)

    def trips(self) -> list[str]:
        return self._trips.read_text().split()

    def medians(self, *contenders: Callable[[], float], repeat: int | None = None) -> list[float]:
        """The contenders take turns, so that a slow minute hits all of them."""
        rounds = [[contender() for contender in contenders] for _ in range(repeat or self.repeat)]
        return [statistics.median(times) for times in zip(*rounds, strict=True)]
