"""Where worktrees lie, what they are called, and how they are locked."""

import hashlib
import os
import re
from pathlib import Path

from ....git import branches
from ....git.repository import Git
from ....machine import locks
from ....machine.config import worktrees_folder
from ....model.step import Step


def folder_name(step: Step) -> str:
    """Name a step's worktree, and its branch. Only a card's number and ids come into that, and never a card's text."""
    name = f"card-{step.ticket}" if step.traits.works_card else f"{step.chain}-{step.id}"
    return re.sub("[^A-Za-z0-9_-]", "_", name)[:200]


def path_of(git: Git, name: str) -> Path:
    """Return the top of a repository's worktree with that folder name."""
    digest = hashlib.sha256(os.fsencode(git.common_directory)).hexdigest()[:8]
    return worktrees_folder() / f"{git.directory.name}-{digest}" / name


def lock_of(git: Git, name: str) -> locks.Resource:
    """Describe the lock of the worktree with that folder name."""
    branch = branches.PREFIX + name
    return locks.local(git.state_directory, branch, f"another step works on {branch}")._replace(is_transient=True)
