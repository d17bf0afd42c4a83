"""Whether a process group can still act, when its members end while we look at it."""

import os
import subprocess
import sys

import pytest

from karr_foundation.machine import groups

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a group's members")


@pytest.fixture
def process():
    """The only member of its group. It runs until its input is closed."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as process:
        yield process


def end_without_reaping(process):
    process.stdin.close()
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)


def test_a_group_is_alive_until_only_zombies_are_left(process):
    assert groups.is_alive(process.pid)
    end_without_reaping(process)
    assert not groups.is_alive(process.pid)
    process.wait()
    assert not groups.is_alive(process.pid)


def test_a_group_whose_last_zombie_is_reaped_during_the_look_is_not_alive(process, monkeypatch):
    end_without_reaping(process)
    listdir = os.listdir

    def reap_and_list(path):
        process.wait()
        return listdir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "listdir", reap_and_list)
        is_alive = groups.is_alive(process.pid)
    assert (is_alive, process.returncode) == (False, 0)


def test_a_group_whose_members_are_hidden_is_alive(process, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "listdir", lambda path: [])
        assert groups.is_alive(process.pid)
