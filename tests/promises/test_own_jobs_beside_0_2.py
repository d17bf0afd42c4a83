"""The real release 0.2 neither runs nor spoils a job with `each_machine`."""

from tests.support.command_line import call
from tests.support.fleet import wait_for
from tests.support.own_jobs import (
    EACH_SECOND,
    NAME,
    add_own_job,
    has_ended,
    rows,
    run_again,
    runs_of,
    summary_of,
    web_worker,
)


def test_its_worker_is_shown_as_needing_an_upgrade_and_its_commands_keep_the_summaries(released_0_2, fleet, a, b):
    old = released_0_2.on(b)
    web_worker(old)
    web_worker(a)
    add_own_job(a, schedule=EACH_SECOND)
    has_ended(a, "done")
    run_again(a, 2)
    assert rows(a)["b"]["state"] == "needs upgrade" and not runs_of(b)
    assert "upgrade git karr-chain" in old.run("job", "start", NAME, code=1).stderr
    assert "a" in [row["name"] for row in old.json("machine", "list")]
    old.run("machine", "pause", "a")
    assert summary_of(a)["success"]
    call(a, "machine", "resume", "a")

    old.run("job", "add", "-", stdin=f"{{name: {NAME}, steps: [{{id: x, command: 'true'}}]}}")
    wait_for(lambda: summary_of(a).get("retired"))
    assert a.json("job", "show", NAME)["each_machine"] == []
