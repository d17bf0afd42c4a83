"""Has a bare remote note each push that it accepts, so that a workload can watch it without fetching."""

from pathlib import Path
from typing import NamedTuple

from karr_foundation import Git
from karr_foundation.hub.layout import LAYOUT, header_ref, read_header


class Push(NamedTuple):
    time: float
    moved: dict[str, str]
    """The new commit of each ref that was written or deleted, by the ref's name within the hub."""


class PushLog:
    """Installs a `post-receive` hook, which git runs just after the refs have moved."""

    def __init__(self, remote: Path) -> None:
        self._remote, self._file = remote, remote / "accepted-pushes"
        self._file.touch()
        hook = remote / "hooks" / "post-receive"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(f"#!/bin/sh\necho $(date +%s.%N) $(cat) >>'{self._file}'\n")
        hook.chmod(0o755)

    def pushes(self) -> list[Push]:
        found = []
        for time, *words in map(str.split, self._file.read_text().splitlines()):
            names = (ref.removeprefix(LAYOUT.shared) for ref in words[2::3])
            found.append(Push(float(time), dict(zip(names, words[1::3], strict=True))))
        return sorted(found, key=lambda push: push.time)

    def chains_begun(self, name: str) -> list[float]:
        """Return when each chain of that name first lay on the remote, oldest first."""
        ref, first_seen = header_ref(name), dict[str | None, float]()
        with Git(self._remote) as git:
            for push in self.pushes():
                if ref in push.moved and (payload := git.read(push.moved[ref])):
                    first_seen.setdefault(read_header(payload, ref).id, push.time)
        return list(first_seen.values())
