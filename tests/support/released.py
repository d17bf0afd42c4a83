"""Real installs of the releases, built from this repository's history. Tests get them as fixtures."""

import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support.fleet import ROOT, Machine, Repository

COMMITS = {"0.1": "28c8b7fcc65f390509f01f9a5ea08b56d239ba47", "0.2": "fa29508364d559d1d8519c11720e9866bb9d3096"}


class Release:
    """A virtual environment that holds one release."""

    def __init__(self, version, venv):
        self.version = version
        self.venv = venv
        self.python = str(venv / "bin/python")
        self.program = str(venv / "bin/git-karr-chain")

    def on(self, machine):
        """The same clone and config, worked by this release. `machine` itself goes on running the current code."""
        return ReleasedMachine(machine, self)

    def copied_to(self, venv):
        """A copy of this install, which a test may change."""
        shutil.copytree(self.venv, venv, symlinks=True)
        for script in (path for path in (venv / "bin").iterdir() if not path.is_symlink()):
            script.write_text(script.read_text().replace(str(self.venv), str(venv)))
        copy = Release(self.version, venv)
        _check_that_it_imports_its_own_code(copy)
        return copy


class ReleasedMachine(Machine):
    """Runs a release in `start`, `run`, `json`, `tick` and `plan`, and so do the steps that call `git karr-chain`.

    `store`, `steps` and `states` still read the clone through the current library.
    """

    def __init__(self, machine, release):
        super().__init__(machine.fleet, machine.path)
        self.env = machine.env
        self.program = release.program
        self.python = release.python

    def start(self, *arguments, env=None, **options):
        path = os.pathsep.join([os.path.dirname(self.program), os.environ["PATH"]])
        return super().start(*arguments, env={"PATH": path, **(env or {})}, **options)

    def plan(self, *steps, force=False, **header):
        """Store a chain with the release's `plan` command, and return its id."""
        flags = ["--force"] if force else []
        return self.json("plan", *flags, stdin=json.dumps({"steps": steps, **header}))["chain"]


def install_release(version, folder):
    """Install a release under `folder`, unless another process has done so. Skips the test if the history lacks it."""
    commit = COMMITS[version]
    if subprocess.run(["git", "cat-file", "-e", f"{commit}^{{commit}}"], cwd=ROOT, capture_output=True).returncode:
        pytest.skip(
            f"this checkout's history lacks release {version}, commit {commit[:7]} (try: git fetch --unshallow)"
        )
    folder.mkdir(exist_ok=True)
    release, finished = Release(version, folder / "venv"), folder / "installed"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            _install(commit, folder / "source", release.venv)
            _check_that_it_imports_its_own_code(release)
            finished.touch()
    return release


def make_venv_with_our_dependencies(venv):
    """They are borrowed as a plain path, which needs no network and leaves our editable install out."""
    _run(sys.executable, "-m", "venv", "--clear", "--without-pip", venv)
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib") + "\n")


def copy_of_the_current_source(folder):
    """Copy the files of this checkout that git does not ignore, so that pip can build them without leaving litter."""
    names = Repository(ROOT).git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    for name in (name for name in names if (ROOT / name).is_file()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    return folder


def pip_install(venv, source, *options):
    """Install a source tree into the environment with pip, which needs no network for that."""
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    _run(venv / "bin/python", "-m", "pip", "install", *offline, *options, source, cwd=venv)


def _install(commit, source, venv):
    source.mkdir(exist_ok=True)
    _run("tar", "-xf", "-", "-C", source, input=_run("git", "archive", commit, cwd=ROOT).stdout)
    make_venv_with_our_dependencies(venv)
    pip_install(venv, source, "--ignore-installed")


def _check_that_it_imports_its_own_code(release):
    """Otherwise every comparison would hold the current code against itself."""
    shown = _run(release.program, "--version", cwd=release.venv, env={**os.environ, "PYTHONVERBOSE": "1"})
    assert shown.stdout.decode() == f"git-karr-chain {release.version}.0\n"
    files = re.findall(r"^# code object from '?(.*/karr_foundation/.*?)'?$", shown.stderr.decode(), re.MULTILINE)
    assert files and all(file.startswith(f"{release.venv}/") for file in files), files


def _run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    return done
