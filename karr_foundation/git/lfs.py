"""Uploads the content of files that Git LFS tracks. A hook does that for a person's push, and we run no hooks."""

import re
import time
from collections.abc import Collection

from ..errors import RemoteError
from .process import complaint, revision_range
from .remote import transport_timeout
from .repository import Git

_POINTER = re.compile(rb"(?m)^version https://git-lfs\.github\.com/spec/v1\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n")
_LARGEST_POINTER = 1024
_SLOWER = 10  # Such files are large, so they get this many times the time of a push.


def upload(git: Git, commit: str, known: Collection[str]) -> None:
    """Make sure that `origin` has the content of each LFS file that a commit adds to the `known` ones, or raise."""
    if not (_is_used(git, commit) and (wanted := _new_pointers(git, commit, known))):
        return
    environment = _lfs(git, "env").decode(errors="surrogateescape")
    store = git.common_directory / re.findall(r"(?m)^LocalMediaDir=(.*)$", environment)[0]
    here = [oid for oid in wanted if (store / oid[:2] / oid[2:4] / oid).exists()]
    for start in range(0, len(here), 500):
        _lfs(git, "push", "--object-id", "origin", *here[start : start + 500])
    if len(here) < len(wanted):
        _lfs(git, "fetch", "origin", commit)  # This fails unless the remote has what we lack.


def is_lacking(git: Git, commit: str) -> bool:
    """Say whether a checkout of the commit has pointers in place of files, since LFS is not set up here."""
    return _is_used(git, commit) and bool(git.launcher.run("config", "--get-regexp", r"^filter\.lfs\.").code)


def _is_used(git: Git, commit: str) -> bool:
    return not git.launcher.run("grep", "--quiet", "filter=lfs", commit, "--", ":(top,glob)**/.gitattributes").code


def _new_pointers(git: Git, commit: str, known: Collection[str]) -> list[str]:
    """Return the ids of the content that the new commits' pointer files stand for."""
    small_blobs = (f"--filter=blob:limit={_LARGEST_POINTER}", "--filter=object:type=blob", "--filter-provided-objects")
    wanted = revision_range(known, [commit])
    blobs = git.launcher.output("rev-list", "--objects", "--no-object-names", *small_blobs, "--stdin", stdin=wanted)
    contents = git.launcher.output("cat-file", "--batch", stdin=blobs)
    return sorted({oid.decode() for oid in _POINTER.findall(contents)})


def _lfs(git: Git, *arguments: str) -> bytes:
    limit = time.monotonic() + _SLOWER * transport_timeout()
    done = git.launcher.run("lfs", *arguments, in_time=lambda: git.keeps_waiting(limit))
    if done.code:
        why = "no answer in time" if done.timed_out else complaint(done.err)
        raise RemoteError(f"cannot upload the content of its LFS files: {why}", passing=done.timed_out)
    return done.out
