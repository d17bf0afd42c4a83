"""The three-way sync: its decision table, and random histories on real clones."""

import itertools
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from karr_foundation.errors import LostRace
from karr_foundation.git.reconcile import reconcile, unpublished
from karr_foundation.git.segments import merge_lines
from tests.support.fleet import HUB, Fleet
from tests.support.hubs import PARKED, Stores

refs = st.dictionaries(st.sampled_from("abcd"), st.sampled_from("123"))
lines = st.lists(st.sampled_from([b"{}", b"1", b"2", "\u2028".encode()]), min_size=1, max_size=4)


@given(refs, refs, refs, st.sets(st.sampled_from("abcd")))
def test_each_ref_follows_the_table_and_a_second_pull_changes_nothing(local, mirror, remote, deleted):
    plan, after, kept = reconcile(local, mirror, remote, deleted), {}, set()
    for name in "abcd":
        ours, agreed, theirs = local.get(name), mirror.get(name), remote.get(name)
        changed_here = ours != agreed and bool(ours or name in deleted)
        keep = changed_here and theirs == agreed
        assert (name in plan.take or name in plan.conflicts) == (ours != theirs and not keep)
        assert (name in plan.conflicts) == bool(ours and len({ours, agreed, theirs}) == 3)
        kept |= {name} if keep else set()
        after |= {name: value} if (value := ours if keep else theirs) else {}
    assert reconcile(after, remote, remote, deleted) == ((), ())
    assert unpublished(after, remote, deleted) == kept


@given(lines, lines)
def test_merged_logs_hold_every_line_and_merging_again_adds_none(ours, theirs):
    merged = merge_lines(b"\n".join(ours), b"\n".join(theirs))
    assert merged.split(b"\n")[: len(theirs)] == theirs
    assert all(merged.split(b"\n").count(line) == max(ours.count(line), theirs.count(line)) for line in ours + theirs)
    assert merge_lines(b"\n".join(ours), merged) == merged


actions = st.tuples(st.integers(0, 1), st.sampled_from(["record", "publish", "delete", "pull"]), st.sampled_from("xy"))


@pytest.mark.slow
@settings(max_examples=25)
@example([(0, "record", "x"), (1, "publish", "x"), (0, "publish", "y"), (1, "record", "x"), (0, "delete", "x")])
@example([(0, "publish", "y"), (0, "record", "x"), (1, "record", "x"), (1, "record", "y"), (1, "publish", "x")])
@given(st.lists(actions, min_size=6, max_size=10))
def test_real_clones_follow_a_model_of_the_sync_and_then_agree(history):
    with tempfile.TemporaryDirectory(dir=".") as root, Stores() as stores:
        fleet = Fleet(Path(root).resolve())
        machines = [fleet.clone(name) for name in "ab"]
        spaces = [stores(machine).hub.refs for machine in machines]
        remote, seen, waiting, parked = {}, [{}, {}], [{}, {}], [{}, {}]

        def pulled(who):
            for name in [name for name in waiting[who] if seen[who].get(name) != remote.get(name)]:
                parked[who][name] = waiting[who].pop(name)
            seen[who] = dict(remote)

        def pushed(who, changes):
            sent = waiting[who] | changes
            if lost := {name for name in sent if seen[who].get(name) != remote.get(name)}:
                pulled(who)
                if changes and lost.isdisjoint(changes):  # Only a recorded ref has lost, so the others go alone.
                    pushed(who, {})
                return False
            for state, (name, payload) in itertools.product((remote, seen[who]), sent.items()):
                state.update({name: payload}) if payload else state.pop(name, None)
            waiting[who] = {}
            return True

        for number, (who, action, name) in enumerate(history):
            space, payload = spaces[who], None if action == "delete" else b"write %d" % number
            with space.locked():
                if action == "record":
                    space.record({name: payload})
                    waiting[who][name] = payload
                elif action == "pull":
                    space.pull()
                    pulled(who)
                elif payload or name in space.refs:
                    expected = pushed(who, {name: payload})
                    try:
                        space.publish({name: payload})
                    except LostRace:
                        assert not expected
                    else:
                        assert expected
            assert space.read_many("xy") == seen[who] | waiting[who]
        for who in (0, 1, 0):
            spaces[who].sync()
            pulled(who)
            pushed(who, {})
        assert machines[0].refs() == machines[1].refs() == fleet.remote.refs()
        assert spaces[0].read_many("xy") == remote
        for machine, expected in zip(machines, parked, strict=True):
            assert {ref.removeprefix(PARKED): machine.read(ref).encode() for ref in machine.refs(PARKED)} == expected
        assert len(stores.warnings) >= sum(map(len, parked))


def test_a_ref_that_is_gone_here_comes_back_unless_perl_left_a_tombstone(fleet, a, stores):
    for name in ("lost", "deleted"):
        fleet.remote.write(HUB + name, name)
    store = stores(a)
    store.sync()
    a.git("update-ref", "refs/karr-local/foundation-deleted/deleted", HUB + "deleted")
    for name in ("lost", "deleted"):
        a.git("update-ref", "-d", HUB + name)
    store.sync()
    assert set(a.refs()) == set(fleet.remote.refs()) == {HUB + "lost"}
    assert a.refs("refs/karr-local/foundation-deleted/") == {}
