"""A team's repository with a folder of jobs and scripts."""

import json
import shlex

from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, Repository, script


class JobsRepository(Repository):
    """A repository that is no hub. Its folder `ops` is synced through whichever machine a test names."""

    def __init__(self, fleet, name="team", *options):
        Repository(fleet.root).git("init", "--quiet", *options, name)
        super().__init__(fleet.root / name)
        self.fleet, self.folder = fleet, self.path / "ops"
        self.folder.mkdir()

    def jobs(self, file="jobs.yml", /, **jobs):
        """Write a file with these jobs. A text stands for a job with that command."""
        jobs = {name: {"command": job} if isinstance(job, str) else job for name, job in jobs.items()}
        (self.folder / file).write_text(json.dumps({"jobs": jobs}, indent=1))

    def program(self, path, word, then=""):
        """Write a script that notes `word` in the fleet's trace, and `then` runs more."""
        script(self.folder / path, f"echo {word} >> {shlex.quote(str(self.fleet.trace))}\n{then}")

    def commit(self):
        """Commit all files, and return the commit's id."""
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Change the jobs")
        return self.git("rev-parse", "HEAD").strip()

    def sync(self, machine, *options, code=0):
        return call(machine, "job", "sync", self.folder, *options, code=code)

    def release(self, machine, *options):
        """Commit and sync, and return what the sync printed with --json."""
        self.commit()
        return call_json(machine, "job", "sync", self.folder, *options)


def stored_trees(fleet):
    return {ref.rpartition("/")[2] for ref in fleet.remote.refs(HUB + "sources/")}


def copies(machine):
    """The folders in which this machine has unpacked a source."""
    return sorted((machine.path / ".git/karr-chain/sources").glob("*/*/files"))


def raw_tree(repository, *entries):
    """Store a tree of (mode, name, content or tree id) that git's own commands would refuse, and return its id."""
    raw = b""
    for mode, name, content in entries:
        id = content if mode == "40000" else repository.git("hash-object", "-w", "--stdin", stdin=content).strip()
        raw += f"{mode} {name}\0".encode() + bytes.fromhex(id)
    return repository.git("hash-object", "-w", "--literally", "-t", "tree", "--stdin", stdin=raw).strip()
