"""A job is expanded outside the hub's lock, since fetching a board can take longer than a lease."""

import pytest

from karr_foundation import Git
from karr_foundation.hub.hub import Hub
from tests.support.boards import make_board
from tests.support.command_line import call, call_json
from tests.support.fleet import Repository, finish, script, shell, until_exists, wait_for
from tests.support.jobs import DAY, Clock, add_job


@pytest.fixture
def slow_board(fleet):
    """A board with one card, whose fetch makes the file `fetching` and then waits for the file `go`."""
    remote = make_board(Repository(fleet.bare("board.git").path))
    board = fleet.clone("board", remote.path)
    waiting = f"touch {fleet.root / 'fetching'}; {until_exists(fleet.root / 'go')}"
    board.git("config", "remote.origin.uploadpack", script(fleet.root / "slow", f'{waiting}; git upload-pack "$@"'))
    return {"id": "card", "for_each": {"cards": [str(board.path)]}, "runs_on": "elsewhere"}


@pytest.mark.parametrize("command", ["job start report", "chain"])
def test_the_clone_can_renew_its_claims_while_a_start_fetches_a_board(fleet, a, slow_board, monkeypatch, command):
    with monkeypatch.context() as patch:
        Clock(patch).shift = -DAY
        add_job(a, slow_board, schedule="* * * * *", catch_up="1h")
    starting = a.start(*command.split())
    wait_for((fleet.root / "fetching").exists)
    with Git(a.path) as git, Hub(git).alone(within=1):
        assert fleet.remote.states("report") == {}
    (fleet.root / "go").touch()
    finish(starting)
    assert len(fleet.remote.states("report")) == 2


def test_a_job_that_is_changed_while_it_is_expanded_starts_as_it_now_is(fleet, a, b, slow_board):
    add_job(a, slow_board)
    starting = a.start("job", "start", "report")
    wait_for((fleet.root / "fetching").exists)
    add_job(b, shell("new"))
    (fleet.root / "go").touch()
    finish(starting)
    assert fleet.remote.states("report") == {"new": "pending"}


def test_of_two_starts_that_overlap_only_one_makes_a_chain(fleet, a, b, slow_board):
    add_job(a, slow_board)
    starts = [machine.start("job", "start", "report") for machine in (a, b)]
    wait_for((fleet.root / "fetching").exists)
    (fleet.root / "go").touch()
    assert sorted(finish(start, None).returncode for start in starts) == [0, 1]
    call(a, "sync")
    assert len(call_json(a, "history")) == 1
