"""The branches that carry the work of steps and cards. Where there is a remote, only its copy of a branch counts."""

import functools
from collections.abc import Collection, Mapping

from ..errors import KarrError
from . import lfs
from .commits import Commits
from .remote import Remote
from .repository import Git, RefUpdate

PREFIX = "karr/"
_FETCHED = "refs/karr-local/branches/"
_KEPT = "refs/karr-local/kept/"


def of_card(number: int | str) -> str:
    return f"{PREFIX}card-{number}"


class Branches:
    """Our branches and the default one, as they were last fetched. Without a remote, they are this clone's own."""

    def __init__(self, git: Git) -> None:
        self.remote = Remote.of(git)
        self.commits = Commits(git)
        self._git = git
        self._home = _FETCHED if self.remote else "refs/heads/"

    def fetch(self) -> None:
        """Look at the branches anew."""
        if self.remote:
            self.remote.fetch_branches(PREFIX, _FETCHED)
        for cached in ("tips", "default"):
            vars(self).pop(cached, None)

    @functools.cached_property
    def tips(self) -> dict[str, str]:
        """The commit of each of our branches, by its name."""
        return {ref.removeprefix(self._home): tip for ref, tip in self._git.list_refs(self._home + PREFIX).items()}

    @functools.cached_property
    def default(self) -> str | None:
        """The commit of the default branch. With a remote it is never the user's HEAD, which may be private."""
        if not self.remote and f"/{PREFIX}".encode() in self._git.launcher.run("symbolic-ref", "--quiet", "HEAD").out:
            return None  # The user is looking at one of our branches, which does not make that one merged.
        found = self._git.launcher.run("rev-parse", "--quiet", "--verify", f"{_FETCHED if self.remote else ''}HEAD")
        return None if found.code else found.out.decode().strip()

    def existing_default(self) -> str:
        """Return the commit of the default branch, or raise with what a person can do about its absence."""
        if self.default:
            return self.default
        if not self.remote:
            raise KarrError(f"{self._git.directory} has no commit to start from, or a card's branch is checked out")
        raise KarrError(
            f"{self.remote.url} has no default branch to start from. Push one, and unless it is the only branch, "
            "make it the default: in the host's settings, or there with `git symbolic-ref HEAD refs/heads/main`"
        )

    def has_landed(self, commit: str) -> bool:
        """Say whether the default branch has a commit's work."""
        return bool(self.default and self.commits.is_merged(commit, self.default))

    def unmerged(self, name: str) -> str | None:
        """Return the commit of a branch, if the branch exists and the default one lacks its work."""
        tip = self.tips.get(name)
        return tip if tip and not self.has_landed(tip) else None

    def is_withdrawn(self, commit: str, name: str) -> bool:
        """Say whether a commit that a branch once had is now neither on that branch nor merged."""
        if name in self.tips and self.commits.contains(self.tips[name], commit):
            return False
        return not self.has_landed(commit)

    def withdrawn_in(self, tip: str, built_on: Mapping[str, str]) -> str | None:
        """Name a card whose withdrawn work `tip` holds, if any. `built_on` has the card of each suspect commit."""
        held = ((commit, card) for commit, card in built_on.items() if self.commits.contains(tip, commit))
        return next((card for commit, card in held if self.is_withdrawn(commit, of_card(card))), None)

    def bases(self, tip: str, others: Collection[str] = ()) -> list[str]:
        """Return what a branch builds on: the default branch, the `others`, and branches that were squashed since."""
        squashed = self.commits.squashed_into(self.default, tip) if self.default else []
        landed = [commit for commit in squashed if commit != tip and self.commits.has(commit)]
        return [*filter(None, [self.default]), *others, *landed]

    def public(self) -> list[str]:
        """Return commits that `origin` is known to have, with all that leads to them."""
        tracking = self._git.list_refs("refs/remotes/origin/")
        theirs = [tip for ref, tip in tracking.items() if f"/{PREFIX}" not in ref]
        return [*filter(None, [self.default]), *theirs]

    def push(self, commit: str, name: str) -> None:
        """Move a branch forward to a commit, after uploading the LFS content that it needs. Nothing is overwritten."""
        if self.remote:
            lfs.upload(self._git, commit, list(filter(None, [self.default, self.tips.get(name)])))
            self.remote.push_branch(commit, name)
        if name.startswith(PREFIX):
            self._git.update_refs([RefUpdate(self._home + name, commit)])
            self.tips[name] = commit

    def delete(self, name: str) -> None:
        """Delete a branch, unless it has moved since it was fetched."""
        if self.remote:
            self.remote.delete_branch(self.tips[name], name)
            self._git.update_refs([RefUpdate(self._home + name, None)])
        else:
            self._git.launcher.output("branch", "--quiet", "-D", name)
        del self.tips[name]

    def drop_own_copy(self, name: str) -> None:
        """Delete this clone's own branch of that name, unless it is checked out."""
        self._git.launcher.run("branch", "--quiet", "-D", name)

    def kept(self, name: str) -> set[str]:
        """Return the commits that `keep` has saved for a branch."""
        return set(self._git.list_refs(f"{_KEPT}{name.removeprefix(PREFIX)}/").values())

    def keep(self, commit: str, name: str) -> str:
        """Save a commit that a branch is losing under a ref of this clone, and return that ref."""
        ref = f"{_KEPT}{name.removeprefix(PREFIX)}/{commit[:12]}"
        self._git.update_refs([RefUpdate(ref, commit)])
        return ref
