"""Runs a user's `setup` once in a worktree, and keeps what it leaves there out of commits."""

import os
import shlex
from pathlib import Path

from .checkout import Checkout
from .repository import Git

FINISHED = b"--- setup has finished ---\n"
"""The line between the output of `setup` and that of the command after it."""

# The command's own shell reads this, so that one process group, one timeout and one log cover both.
_SCRIPT = r"""
karr_folder={folder}
if [ ! -e "$karr_folder/done" ]; then
    : >"$karr_folder/begun"
    {interpreter} "$karr_folder/setup" || return
    (
        set -e
        cd "$(git rev-parse --show-toplevel)"
        new_files() {{ git -c core.quotePath=false ls-files --others --exclude-standard "$@"; }}
        [ "$(new_files | wc -l)" -gt 1000 ] && whole=--directory || whole=
        {{ new_files -z; new_files -z --ignored --directory; }} >"$karr_folder/left"
        tr '\0' '\n' <"$karr_folder/left" | while IFS= read -r file; do
            [ -f "$file" ] && [ -s "$file" ] && [ -r "$file" ] && printf './%s\n' "$file" || :
        done | sed 1000q | git hash-object --no-filters --stdin-paths >"$karr_folder/contents"
        {{
            cat "$(git config --path core.excludesFile || echo "${{XDG_CONFIG_HOME:-$HOME/.config}}/git/ignore")" || :
            echo
            new_files $whole | sed 's/[][*?\\ ]/\\&/g; s,^,/,'
        }} >"$karr_folder/excludes" 2>/dev/null
        git stash create >"$karr_folder/changed"
        mv "$karr_folder/begun" "$karr_folder/done"
    )
    [ -e "$karr_folder/done" ] || return
    printf %s {finished}
fi
export "GIT_CONFIG_KEY_${{GIT_CONFIG_COUNT:=0}}=core.excludesFile"
export "GIT_CONFIG_VALUE_$GIT_CONFIG_COUNT=$karr_folder/excludes" "GIT_CONFIG_COUNT=$((GIT_CONFIG_COUNT + 1))"
"""
PREAMBLE = '. "$(git rev-parse --absolute-git-dir)/karr-setup/script" || exit; '
"""Shell text to put before a command, once `Setup.install` has been called in its worktree."""


class Setup:
    """The record of `setup` in one worktree. It lies in git's folder for that worktree, and goes along with it."""

    def __init__(self, git: Git, top: Path) -> None:
        self._git, self._top = git, top
        self._folder = Checkout(git, top).git_directory() / "karr-setup"

    def install(self, text: str, interpreter: list[str]) -> None:
        """Make `PREAMBLE` run this text, unless a setup has already succeeded here."""
        self._folder.mkdir(exist_ok=True)
        (self._folder / "setup").write_bytes(text.encode(errors="surrogateescape"))
        words = {"folder": shlex.quote(str(self._folder)), "finished": shlex.quote(FINISHED.decode())}
        (self._folder / "script").write_bytes(os.fsencode(_SCRIPT.format(interpreter=shlex.join(interpreter), **words)))

    @property
    def has_failed(self) -> bool:
        """Whether a setup has begun and not finished. No command has then run after it."""
        return (self._folder / "begun").exists()

    @property
    def checkout(self) -> Checkout:
        """The worktree, with the files that the setup has made counted as ignored."""
        is_known = (self._folder / "excludes").exists() and not self.has_failed
        return Checkout(self._git, self._top, self._folder / "excludes" if is_known else None)

    def made(self) -> set[str]:
        """Return the untracked files that the setup has left."""
        return {os.fsdecode(path) for path in self._read("left").split(b"\0") if path}

    def contents(self) -> set[str]:
        """Return the object ids that the first 1,000 of those files would have, under any name."""
        return set(self._read("contents").decode().split())

    def changed(self) -> set[str]:
        """Return the tracked files that the setup has changed, and that nobody has changed since."""
        if not (after := self._read("changed").decode().strip()):
            return set()
        return set(self.checkout.differing(f"{after}^", after)).difference(self.checkout.differing(after))

    def restore(self, commit: str) -> None:
        """Throw away all that has changed since a commit, but for the work of a setup that has succeeded."""
        changed = self.changed()
        self.checkout.restore(commit)
        if changed:
            self.checkout.take_files(self._read("changed").decode().strip(), changed)
        if self.has_failed:
            for name in ("changed", "excludes", "begun"):
                (self._folder / name).unlink(missing_ok=True)

    def _read(self, name: str) -> bytes:
        return path.read_bytes() if (path := self._folder / name).exists() else b""
