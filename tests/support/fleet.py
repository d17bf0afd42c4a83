"""Real repositories, and the installed program run in them."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import yaml

from karr_foundation import ChainStore, Git

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = str(Path(sys.executable).with_name("git-karr-chain"))
HUB = "refs/karr-foundation/"
PATIENCE = 90  # Seconds after which any wait fails its test.
BARE_PATH = f"{os.path.dirname(shutil.which('git'))}:/usr/bin:/bin"


def wait_for(condition):
    """Poll until `condition()` is true, and return its value. Fails after PATIENCE seconds."""
    limit = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < limit, "the condition never held"
        time.sleep(0.02)
    return value


def shell(id, command="true", **fields):
    """A shell step, as a plan holds it."""
    return {"id": id, "kind": "shell", "command": command, **fields}


def until_exists(path):
    """Shell text that blocks until the file exists, or fails after two minutes."""
    return f"i=0; until [ -e {shlex.quote(str(path))} ]; do [ $((i+=1)) -lt 2400 ] || exit 99; sleep 0.05; done"


def alive(pid):
    """Whether that process runs. A zombie does not count."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def script(path, body):
    """Write an executable shell script, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


class Repository:
    """Reads and writes with plain git, so that the product is not its own witness."""

    def __init__(self, path):
        self.path = path

    def git(self, *arguments, stdin=""):
        stdin = stdin if isinstance(stdin, bytes) else stdin.encode()
        done = subprocess.run(["git", *map(str, arguments)], cwd=self.path, input=stdin, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode(errors="surrogateescape")

    def refs(self, prefix=HUB):
        """The object id of each ref under `prefix`."""
        lines = self.git("for-each-ref", "--format=%(refname) %(objectname)", prefix).splitlines()
        return dict(line.split() for line in lines)

    def read(self, ref):
        """The text that a ref stores."""
        return self.git("cat-file", "blob", f"{ref}:data")

    def document(self, ref):
        """Every scalar is text, whatever it looks like."""
        return yaml.load(self.read(ref), yaml.BaseLoader)

    def write(self, ref, payload):
        """Store text or bytes under a ref."""
        blob = self.git("hash-object", "-w", "--stdin", stdin=payload).strip()
        tree = self.git("mktree", stdin=f"100644 blob {blob}\tdata\n").strip()
        self.git("update-ref", ref, self.git("commit-tree", tree, stdin="karr ref update").strip())

    def edit(self, ref, old, new):
        """Replace a piece of the text that a ref stores."""
        text = self.read(ref)
        assert old in text
        self.write(ref, text.replace(old, new))

    def restore(self, refs, prefix=HUB):
        """Put the refs under `prefix` back as `refs()` once gave them, and delete those that have come since."""
        gone = "".join(f"delete {ref}\n" for ref in self.refs(prefix) if ref not in refs)
        self.git("update-ref", "--stdin", stdin=gone + "".join(f"update {ref} {oid}\n" for ref, oid in refs.items()))

    def hook(self, name, body):
        """Install a git hook with this shell text."""
        return script(Path(self.git("rev-parse", "--absolute-git-dir").strip()) / "hooks" / name, body)

    def lock_path(self, ref):
        """The file that git holds while it moves `ref`. Reftable has one for all refs."""
        folder = Path(self.git("rev-parse", "--absolute-git-dir").strip())
        return folder / ("reftable/tables.list.lock" if (folder / "reftable").is_dir() else f"{ref}.lock")

    def lock(self, ref):
        """Leave that file behind."""
        path = self.lock_path(ref)
        path.touch()
        return path

    def store(self, name=None, **options):
        """A ChainStore; close its `git` when done."""
        return ChainStore(Git(self.path), name=name, **options)

    def steps(self, name=None):
        """A chain's steps by id, read through the library."""
        with Git(self.path) as git:
            return {step["id"]: step for step in ChainStore(git, name=name).steps()}

    def states(self, name=None):
        """The state of each step, by id."""
        return {id: step["state"] for id, step in self.steps(name).items()}

    def log(self):
        """The entries of all runs."""
        return [json.loads(line) for ref in self.refs(HUB + "log/") for line in self.read(ref).split("\n")]


class Machine(Repository):
    """A repository in which the program runs. `env` is added to the environment of each run."""

    program = PROGRAM

    def __init__(self, fleet, path):
        super().__init__(path)
        self.fleet = fleet
        self.env = {}

    def configure(self, **settings):
        """Give this machine a config file of its own."""
        path = self.fleet.root / f"{self.path.name}-config" / "config.yml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(yaml.safe_dump(settings))
        self.env["KARR_CONFIG"] = str(path)
        return path

    def copy(self):
        """A copy of this clone, with the same environment."""
        copy = Machine(self.fleet, self.path.with_name("copy"))
        subprocess.run(["cp", "-r", self.path, copy.path], check=True)
        copy.env = dict(self.env)
        return copy

    def start(self, *arguments, env=None, **options):
        """The program, in the background. It is ended with the test."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        defaults = {**pipes, "cwd": self.path, "encoding": "utf-8", "errors": "surrogateescape"}
        environment = {**os.environ, **self.env, **(env or {})}
        process = subprocess.Popen([self.program, *map(str, arguments)], env=environment, **defaults | options)
        self.fleet.processes.append(process)
        return process

    def run(self, *arguments, code=0, stdin="", **options):
        """The program, which must exit with `code` (None for any) and without a traceback."""
        return finish(self.start(*arguments, **options), code, stdin)

    def json(self, *arguments, **options):
        """Run the program with --json, and return what it printed, decoded."""
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def tick(self, *arguments, **options):
        """Run `chain` as a process. `library.tick` runs a tick in this one."""
        return self.run("chain", *arguments, **options)

    def plan(self, *steps, **options):
        """Store a chain and return its id. It goes through the library, which saves a process."""
        with Git(self.path) as git:
            return ChainStore(git).write_chain(steps, **options)


def finish(process, code=0, stdin=None):
    """Wait for a started program, which must exit with `code` (None for any) and without a traceback."""
    stdout, stderr = process.communicate(stdin, timeout=PATIENCE)
    assert "Traceback" not in (stderr or ""), stderr
    assert code is None or process.returncode == code, f"exit {process.returncode}\n{stdout}\n{stderr}"
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


class Fleet:
    """The repositories and processes of one test, all under `root`."""

    def __init__(self, root):
        self.root = root
        self.processes = []
        self.trace = root / "trace"

    def bare(self, name, *options):
        """The bare repository of that name, made on first use."""
        if not (self.root / name).exists():
            Repository(self.root).git("init", "--quiet", "--bare", *options, name)
        return Repository(self.root / name)

    @property
    def remote(self):
        """The bare repository that clones share."""
        return self.bare("remote.git")

    def solo(self, name="solo", *options):
        """A new machine with no remote."""
        Repository(self.root).git("init", "--quiet", *options, name)
        return Machine(self, self.root / name)

    def clone(self, name, url=None):
        """A new machine whose origin is `url`, or else `remote`."""
        machine = self.solo(name)
        machine.git("remote", "add", "origin", url or self.remote.path)
        return machine

    def traced(self, id, then="", **fields):
        """A shell step that notes its id outside git as it starts, and `then` runs more."""
        return shell(id, f"echo {id} >> {shlex.quote(str(self.trace))}; {then}", **fields)

    def ran(self):
        """The ids of traced steps, once for each start."""
        return self.trace.read_text().split() if self.trace.exists() else []

    def close(self):
        """End every process that a machine started."""
        for process in self.processes:
            if process.poll() is None:
                process.terminate()
                try:
                    process.wait(20)
                except subprocess.TimeoutExpired:
                    process.kill()
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                stream.close()
