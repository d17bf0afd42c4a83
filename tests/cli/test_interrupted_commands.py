"""Ctrl-C to a command that changes the hub says what has become of the change, and never gives a traceback."""

import json
import os
import signal

import pytest

from tests.support.fleet import finish, shell, wait_for
from tests.support.wire import Wire

CHANGES = {
    "plan": (["plan", "../new.json"], "the new chain new"),
    "job add": (["job", "add", "../new.json"], "the job new"),
    "skip": (["skip", "x"], "the skip of x in"),
    "clear": (["clear"], "the clearing of"),
    "ask": (["ask", "Go?"], "question #1"),
}
AT_AN_IMPORT = """
import signal, sys
sys.addaudithook(lambda event, about: event == "import" and about[0] == {!r} and signal.raise_signal(signal.SIGINT))
"""


@pytest.fixture
def wire(fleet, a):
    (fleet.root / "new.json").write_text(json.dumps({"name": "new", "steps": [shell("y")]}))
    a.plan(shell("x"))
    wire = Wire(a)
    yield wire
    wire.mend()


def interrupted(machine, wire, words):
    """Give Ctrl-C again and again to a command whose push is held, and return what it said."""
    process = machine.start(*words, start_new_session=True)
    wait_for(lambda: wire.holding)
    wait_for(lambda: process.poll() is not None or os.killpg(process.pid, signal.SIGINT))
    return finish(process, 130).stderr


@pytest.mark.parametrize(("words", "what"), CHANGES.values(), ids=CHANGES)
def test_a_push_that_has_landed(fleet, a, wire, words, what):
    before = fleet.remote.refs()
    wire.hang_reply()
    said = interrupted(a, wire, words)
    assert fleet.remote.refs() != before
    assert f"Interrupted, but {what}" in said and "is stored" in said


def test_a_push_that_has_not_arrived(fleet, a, wire):
    before = fleet.remote.refs()
    wire.hang_push()
    assert "It has not been seen on the remote" in interrupted(a, wire, CHANGES["plan"][0])
    wire.mend()
    a.run("sync")
    assert fleet.remote.refs() == a.refs() == before


@pytest.mark.parametrize("module", ["docopt", "yaml", "sh", "karr_foundation.errors", "karr_foundation.git.process"])
def test_start_up(fleet, solo, module):
    (fleet.root / "sitecustomize.py").write_text(AT_AN_IMPORT.format(module))
    ended = solo.run("plan", stdin=json.dumps([shell("x")]), code=130, env={"PYTHONPATH": str(fleet.root)})
    assert (ended.stderr, solo.refs()) == ("", {})
