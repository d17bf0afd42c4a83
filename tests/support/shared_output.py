"""Steps that share their whole output, and what the remote and a clone hold of it."""

import random
import shlex
import subprocess

from tests.support.command_line import call
from tests.support.fleet import PATIENCE, script, shell

OUTPUT = "refs/karr-extra/output/"


def named(fleet, name, **settings):
    """A clone of the fleet's remote whose machine has that name."""
    machine = fleet.clone(name)
    machine.configure(machine=name, **settings)
    return machine


def full(id, command, **fields):
    return shell(id, command, share_output="full", **fields)


def noise(fleet, seed, size):
    """Bytes that do not compress, and shell text that prints them."""
    content = random.Random(seed).randbytes(size)
    (path := fleet.root / f"noise-{seed}").write_bytes(content)
    return content, f"cat {shlex.quote(str(path))}"


def printed(reader, *arguments, code=0):
    """What `output` prints, byte for byte."""
    return call(reader, "output", *arguments, code=code).stdout.encode(errors="surrogateescape")


def reachable(repository, prefix=OUTPUT):
    """The content of every object that the refs under a prefix lead to."""
    ids = repository.git("rev-list", "--objects", "--no-object-names", f"--glob={prefix}*")
    return repository.git("cat-file", "--batch", stdin=ids).encode(errors="surrogateescape")


def stored_in(clone):
    """The content of every object in a clone, and in the stores beside it."""
    words, state = ["git", "cat-file", "--batch-all-objects", "--batch"], clone.path / ".git"
    folders = [state / "objects", *state.glob("karr-chain/**/objects")]
    commands = (["env", f"GIT_OBJECT_DIRECTORY={folder}", *words] for folder in folders)
    return b"".join(subprocess.check_output(command, cwd=clone.path, timeout=PATIENCE) for command in commands)


def on_uploads(fleet, text):
    """Have the remote run this shell text for each push of shared output. Returns the hook's path."""
    return fleet.remote.hook("pre-receive", f"if grep -q {OUTPUT}; then {text}; fi")


class Meter:
    """Counts a machine's pushes, and the bytes that it sends and receives."""

    def __init__(self, machine):
        self._folder = folder = machine.path.with_name(f"{machine.path.name}-meter")
        # `dd` passes each read on at once, and the last program in a pipeline decides when git has its answer.
        receive = f'dd bs=64k status=none | tee "$(mktemp {folder}/push-XXXXXX)" | git receive-pack "$1"'
        upload = f'git upload-pack "$1" | tee "$(mktemp {folder}/fetch-XXXXXX)"'
        for name, body in (("receivepack", receive), ("uploadpack", upload)):
            machine.git("config", f"remote.origin.{name}", str(script(folder / name, body)))

    def pushes(self, about=""):
        return [sent for path in self._folder.glob("push-*") if about.encode() in (sent := path.read_bytes())[:2000]]

    def uploaded(self):
        return sum(map(len, self.pushes(OUTPUT)))

    def fetches(self):
        return list(self._folder.glob("fetch-*"))

    def downloaded(self):
        return sum(path.stat().st_size for path in self.fetches())
