"""`runs`, `log`, `output`, `sync` and `prune`."""

import signal

from tests.support.clocks import let_time_pass
from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, finish, shell, until_exists
from tests.support.library import tick


def test_runs_and_their_logs_are_read_on_another_machine(a, b):
    a.plan(shell("good"), shell("bad", "exit 7"), name="nightly")
    tick(a)
    [run] = call_json(b, "runs")
    assert (run["counts"], run["names"]) == ({"done": 1, "failed": 1}, ["nightly"])
    assert "1 done, 1 failed" in call(b, "runs").stdout
    assert ["step", "nightly/bad", "failed", "exit=7"] in [
        row.split()[1:] for row in call(b, "log").stdout.splitlines()
    ]
    assert call_json(b, "log", run["run"][:-2]) == a.log()
    assert call_json(b, "runs", "--name", "other") == []
    assert "no runs start with '1999'" in call(b, "log", "1999", code=1).stderr


def test_sync_publishes_and_prune_deletes_on_the_remote(fleet, a, monkeypatch):
    store = a.store(auto_prune=False)
    with store.git:
        for day in (1, 2, 3):
            store.log_run(f"2020-01-0{day}-000000", event="start")
    assert "not on the remote yet" in call(a, "status").stderr
    assert call_json(a, "sync")["published"] == 3
    assert call_json(a, "prune", "--keep-days", 0, "--keep-runs", 2)["runs"] == ["2020-01-01-000000"]
    assert len(fleet.remote.refs(HUB + "log/")) == 2
    let_time_pass(monkeypatch, 14)
    assert "Pruned 2 runs" in call(a, "prune").stdout and not fleet.remote.refs(HUB + "log/")


def test_output_is_local_and_exact_unless_it_is_shared(a, b):
    a.plan(
        shell("private", r"printf 'try %s \377' $KARR_ATTEMPT"),
        shell("shared", "echo public", share_output=True),
        shell("never", runs_on="moon"),
    )
    tick(a)
    assert call(b, "output", "shared").stdout == "public\n"
    assert "share_output" in call(b, "output", "private", code=1).stderr
    assert "private is in the clone that ran it" in call(b, "show", "private").stdout
    assert "has run no command" in call(a, "output", "never", code=1).stderr
    call(a, "retry", "private")
    tick(a)
    assert call(a, "output", "private").stdout == "try 2 \udcff"
    assert call(a, "output", "private", "--attempt", 1).stdout == "try 1 \udcff"
    assert "no output of attempt 9" in call(a, "output", "private", "--attempt", 9, code=1).stderr


def test_follow_prints_every_attempt_as_it_comes_and_ends_with_the_step(fleet, solo):
    command = f"echo start $KARR_ATTEMPT; {until_exists(fleet.root / 'go')}; echo end; [ $KARR_ATTEMPT = 3 ]"
    solo.plan(shell("a", command, retries=2))
    following, ticking = solo.start("output", "a", "--follow", "--no-sync"), solo.start("chain")
    assert following.stdout.readline() == "start 1\n"
    following.send_signal(signal.SIGSTOP)  # It must catch up on attempts that it never saw running.
    try:
        (fleet.root / "go").touch()
        finish(ticking)
        tick(solo)
        tick(solo)
    finally:
        following.send_signal(signal.SIGCONT)
    assert finish(following).stdout == "end\nstart 2\nend\nstart 3\nend\n"
