"""`exec` runs a command once on each machine with a label, or never."""

import json

from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, finish, wait_for
from tests.support.jobs import Clock
from tests.support.library import tick
from tests.support.servers import sign_with_new_key
from tests.support.workers import put_record, start_worker


def started(fleet, machine, *arguments):
    """An `exec` on the web servers, once its chain is stored."""
    process = machine.start("exec", "--on", "web", *arguments)
    wait_for(lambda: process.poll() is not None or fleet.remote.refs(HUB + "chains/"))
    return process


def test_output_comes_by_machine_and_all_runs_share_one_history(fleet, a, b):
    laptop = fleet.clone("laptop")
    signers = sign_with_new_key(fleet, laptop)
    start_worker(a, poll=0.2, labels=["web"], machine="a $(b)")
    start_worker(b, poll=0.2, labels=["Web"], trust={"allowed_signers": str(signers)})
    arguments = "exec", "--on", "web", "--sign"
    shown = laptop.run(*arguments, "--", "printf", "%s", "it's $HOME").stdout
    assert "a $(b): done\n  it's $HOME\n" in shown and "b: done\n  it's $HOME\n" in shown
    found = laptop.run(*arguments, "--json", "--", 'printf %s "$KARR_ITEM"; [ "$KARR_ITEM" = b ] || exit 7', code=3)
    rows = [(row["machine"], row["state"], row["exit"], row["output"]) for row in json.loads(found.stdout)]
    assert rows == [("a $(b)", "failed", 7, "a $(b)"), ("b", "done", 0, "b")]
    assert [row["trigger"] for row in call_json(laptop, "history")] == ["exec", "exec"]
    assert (len(fleet.remote.refs(HUB + "history/")), fleet.remote.refs(HUB + "chains/")) == (1, {})


def test_a_dead_machine_is_reported_and_does_not_run_it_later(fleet, a, b):
    put_record(fleet, "b", "web")
    b.configure(machine="b", labels=["web"])
    shown = a.run("exec", "--on", "web", "--start-within", 1, "--", f"echo late >> {fleet.trace}", code=3)
    assert "b: failed -- it was not started within 1s" in shown.stdout
    tick(b)
    assert fleet.ran() == []


def test_the_command_expires_even_if_exec_is_killed(fleet, a, b, monkeypatch):
    put_record(fleet, "b", "web")
    b.configure(machine="b", labels=["web"])
    process = started(fleet, a, "--", f"echo late >> {fleet.trace}")
    process.kill()
    finish(process, None)
    Clock(monkeypatch).shift = 62
    assert ("expired" in tick(b).text, fleet.ran()) == (True, [])


def test_an_interrupt_withdraws_what_has_not_started(fleet, a):
    put_record(fleet, "b", "web")
    process = started(fleet, a, "--", "true")
    process.terminate()
    assert "it was interrupted" in finish(process, 143).stdout
    assert fleet.remote.refs(HUB + "chains/") == {}


def test_a_label_that_no_machine_has_is_refused(fleet, a):
    put_record(fleet, "b", "web")
    assert "moon" in call(a, "exec", "--on", "moon", "--", "true", code=1).stderr
    assert fleet.remote.refs(HUB + "chains/") == {}
