"""A remote that turns us away is told from one that is down, and `doctor` says which protocol it speaks."""

import shlex

import pytest

from karr_foundation import Git
from karr_foundation.errors import RemoteError
from karr_foundation.git.remote import Remote
from karr_foundation.git.repository import RefUpdate
from tests.support import servers
from tests.support.command_line import call_json
from tests.support.fleet import HUB, script

REFUSALS = [
    "ERROR: Permission to o/r.git denied to deploy key",
    "ERROR: The key you are authenticating with has been marked as read only.",
    "remote: This deploy key does not have write access to this project.",
    "remote: You are not allowed to push code to this project.",
    "ERROR: This repository was archived so it is read-only.",
    "ERROR: Repository not found.",
    "Host key verification failed.",
]
OUTAGES = [
    "ssh: connect to host git port 22: Connection refused",
    "ssh: Could not resolve hostname read-only.example: Temporary failure in name resolution",
]


def errors(machine):
    """What a fetch and a push raise."""
    with Git(machine.path) as git:
        remote, [commit] = Remote(git), git.store([b"x"])
        with pytest.raises(RemoteError) as fetch:
            remote.fetch(HUB, "refs/copy/")
        with pytest.raises(RemoteError) as push:
            remote.push([RefUpdate(HUB + "x", commit, None)], {}, HUB)
    return fetch.value, push.value


def behind_wrapper(fleet, text):
    """A clone whose ssh is this shell text, and connects nowhere."""
    machine = fleet.clone("a", "git@127.0.0.1:hub.git")
    machine.git("config", "core.sshCommand", script(fleet.root / "ssh", text))
    return machine


@pytest.fixture
def sshd(fleet):
    server = servers.Sshd(fleet.root / "sshd")
    server.start()
    yield server
    server.stop()


def over_ssh(fleet, sshd, *, authorized):
    machine, key = fleet.clone("a", f"{sshd.url}{fleet.remote.path}"), servers.new_key(fleet.root / "key")
    sshd.authorized_keys.write_text(key.with_suffix(".pub").read_text() * authorized)
    for setting in sshd.settings(key).items():
        machine.git("config", *setting)
    return machine


@pytest.mark.parametrize("words", REFUSALS + OUTAGES)
def test_the_words_of_a_host_tell_a_refusal_from_an_outage(fleet, words):
    fetch, push = errors(behind_wrapper(fleet, f"echo {shlex.quote(words)} >&2; exit 1"))
    assert (fetch.passing, push.passing, push.rejected) == (words in OUTAGES, words in OUTAGES, words in REFUSALS)
    assert words in str(fetch) and words in str(push)


def test_a_login_banner_does_not_turn_a_broken_connection_into_a_refusal(fleet):
    fleet.remote.write(HUB + "other", "so that a fetch has something to ask for")
    cut_short = f"git receive-pack --advertise-refs {fleet.remote.path}; head -c 1 >/dev/null"
    machine = behind_wrapper(fleet, f"echo Access denied to strangers >&2; {cut_short}")
    push = errors(machine)[1]
    assert (push.passing, push.rejected) == (True, False), push


def test_a_key_that_sshd_does_not_know_is_refused_and_a_stopped_sshd_is_down(fleet, sshd):
    machine = over_ssh(fleet, sshd, authorized=False)
    assert [("Permission denied (publickey" in str(e), e.passing) for e in errors(machine)] == [(True, False)] * 2
    sshd.stop()
    assert [error.passing for error in errors(machine)] == [True, True]


@pytest.mark.parametrize("status", [401, 403])
def test_http_refuses_a_fetch_as_it_does_a_push(fleet, status):
    with servers.HttpServer(fleet.remote.path) as server:
        server.rule = lambda request: servers.Failure(status)
        assert [error.passing for error in errors(fleet.clone("a", server.url))] == [False, False]


def protocol_finding(machine):
    [found] = [check for check in call_json(machine, "doctor")["checks"] if "git's protocol" in check["detail"]]
    return f"{found['status']}: {found['detail']}"


def test_doctor_meets_protocol_0_over_plain_ssh_and_2_once_its_advice_is_taken(fleet, sshd):
    machine = over_ssh(fleet, sshd, authorized=True)
    said = protocol_finding(machine)
    assert said.startswith("warn: fetches speak git's protocol 0")
    sshd.stop()
    with (fleet.root / "sshd/server").open("a") as config:
        config.write(said.split("`")[1] + "\n")
    sshd.start()
    assert protocol_finding(machine) == "ok: fetches speak git's protocol 2"


def test_doctor_blames_the_clone_if_that_asks_for_protocol_0(fleet):
    with servers.HttpServer(fleet.remote.path) as server:
        machine = fleet.clone("a", server.url)
        assert protocol_finding(machine) == "ok: fetches speak git's protocol 2"
        machine.git("config", "protocol.version", "0")
        assert "git config protocol.version 2" in protocol_finding(machine)
