"""Makes a temporary git directory to push from, because git lists all local refs for each push."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .repository import Git

# Such settings may depend on the path of the git directory, or start a program that looks for a key or token in it.
_NEEDS_THE_CLONE = ("includeif.", "extensions.", "core.sshcommand", "credential.")
_CONFIG = """\
[core]
repositoryformatversion = 1
[extensions]
objectformat = {hash_name}
[include]
path = "{config}"
"""


@contextlib.contextmanager
def without_refs(git: Git) -> Iterator[dict[str, str]]:
    """Yield the variables that give git the clone's objects and config but no refs, or none if that cannot be done.

    The directory is new for each push. A kept one could lose the config, and a claim could then go to another remote.
    """
    variables = {}
    with contextlib.ExitStack() as cleanup:
        if not any(key.startswith(_NEEDS_THE_CLONE) for key in git.config):
            config = re.sub(r'["\\]', r"\\\g<0>", str(git.common_directory / "config"))
            with contextlib.suppress(OSError):
                folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="karr-push-")))
                (folder / "refs").mkdir()
                (folder / "HEAD").write_text("ref: refs/heads/none\n")
                (folder / "config").write_bytes(os.fsencode(_CONFIG.format(hash_name=git.hash_name, config=config)))
                variables = {"GIT_DIR": str(folder), "GIT_OBJECT_DIRECTORY": str(git.common_directory / "objects")}
        yield variables
