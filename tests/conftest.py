import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.support.boards import BoardCommand
from tests.support.fleet import Fleet
from tests.support.held_steps import HeldStep
from tests.support.hubs import Stores
from tests.support.night import Night
from tests.support.released import COMMITS, install_release
from tests.support.sources import JobsRepository

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

FORMATS = ("GIT_DEFAULT_HASH", "GIT_DEFAULT_REF_FORMAT")  # These pass, to try the suite on SHA-256 or reftable.
SLOW_FIXTURES = {"fleet", "stores", "release", "released", "released_0_2"}


@pytest.fixture(autouse=True)
def sealed(tmp_path, monkeypatch):
    """No test sees the user's HOME, git config, identity or karr variables."""
    for name in list(os.environ):
        if name.startswith(("GIT_", "KARR_", "XDG_", "SSH_", "NO_COLOR")) and name not in FORMATS:
            monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Or each run of the program compiles it anew.
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text(
        "[user]\nname = Tester\nemail = tester@example.org\n[init]\ndefaultBranch = main\n"
    )
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fleet(tmp_path):
    fleet = Fleet(tmp_path)
    yield fleet
    fleet.close()


@pytest.fixture
def solo(fleet):
    """One repository with no remote and no config."""
    return fleet.solo()


@pytest.fixture
def a(fleet):
    """A clone of `fleet.remote`."""
    return fleet.clone("a")


@pytest.fixture
def b(fleet):
    """Another clone of `fleet.remote`."""
    return fleet.clone("b")


@pytest.fixture
def held(fleet):
    """A step that runs until the test releases it."""
    return HeldStep(fleet)


@pytest.fixture
def team(fleet):
    """A repository with a folder of jobs."""
    return JobsRepository(fleet)


@pytest.fixture
def night(fleet, a):
    """Clone `a` as a project with a first commit, in which script agents work cards."""
    return Night(fleet, a)


@pytest.fixture
def board(capsys):
    """`board(repository, "move", 1, "done")` runs `git karr-chain board` in this process."""
    return BoardCommand(capsys)


@pytest.fixture
def stores():
    """`stores(repository)` opens a ChainStore that closes with the test."""
    with Stores() as stores:
        yield stores


def _installed(version, tmp_path_factory):
    """Return that release, which is installed once for all xdist workers."""
    folder = tmp_path_factory.getbasetemp()
    shared = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    return install_release(version, shared / f"release-{version}")


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """Release 0.1. `released.on(machine)` runs it in that machine's clone."""
    return _installed("0.1", tmp_path_factory)


@pytest.fixture(scope="session")
def released_0_2(tmp_path_factory):
    """Release 0.2, which is used in the same way."""
    return _installed("0.2", tmp_path_factory)


@pytest.fixture(scope="session", params=list(COMMITS))
def release(request, tmp_path_factory):
    """Each release in turn, so a test that takes this runs once for each."""
    return _installed(request.param, tmp_path_factory)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")
    parser.addoption("--fast", action="store_true", help="run only the tests that need no repository or release")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--fast"):
        slow = {item for item in items if SLOW_FIXTURES & {*item.fixturenames} or item.get_closest_marker("slow")}
        config.hook.pytest_deselected(items=list(slow))
        items[:] = [item for item in items if item not in slow]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {report.longrepr}"
    return report
