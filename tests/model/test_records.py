"""Typed records give back what they read, and snapshots never change."""

from dataclasses import FrozenInstanceError

import pytest
from hypothesis import given
from hypothesis import strategies as st

from karr_foundation.documents import schema
from karr_foundation.execution.kinds.handlers import handler_for
from karr_foundation.model import header_keys
from karr_foundation.model.chain import Header
from karr_foundation.model.kinds import KINDS, Performer, kind_named
from karr_foundation.model.planning import formats
from karr_foundation.model.record import replace
from karr_foundation.model.running import attempt
from karr_foundation.model.running.attempt import Outcome
from karr_foundation.model.shared_map import SharedMap
from karr_foundation.model.step import Claim, PlannedAsk, PoolUse, Result, Step

STORED = {
    "id": "a",
    "kind": "shell",
    "state": "pending",
    "needs": ["b", "b"],
    "retries": 0,
    "env": {},
    "lock": "exclusive",
    "x-mine": {"deep": [1, None]},
    "claim": {"token": "t", "theirs": 1},
    "result": {"exit": 0, "lost": False, "theirs": [2]},
}


def test_a_record_gives_back_unknown_keys_and_spelled_out_defaults():
    step = Step.of(STORED)
    assert step.fields == STORED
    assert (step.needs, step.retries, step.claim.token, step.result.exit) == (("b",), 0, "t", 0)
    assert Header.of({"id": "c", "steps": 0, "later": True}).fields == {"id": "c", "steps": 0, "later": True}


def test_an_attempt_leaves_the_signed_part_of_a_step_as_it_was():
    step = Step.of(STORED)
    after = attempt.settled(attempt.claimed(step, Claim(token="u"), 0), Outcome("done", "exit=0"), "run", 1)
    assert after.plan == step.plan == {key: STORED[key] for key in STORED.keys() - {"state", "claim", "result"}}
    assert attempt.renewed(step.claim).fields == {"token": "t", "theirs": 1, "beat": 1}


def test_a_record_is_frozen_and_equal_by_its_document():
    step = Step.of(STORED)
    with pytest.raises(FrozenInstanceError):
        step.state = "done"
    changed = replace(step, retries=2)
    assert changed == Step.of(changed.fields) != step
    assert not Result() and Result(exit=0)


@pytest.mark.parametrize(
    ("record", "reference", "untyped"),
    [
        (Step, "step", {"agent", "agents", "note"}),
        (Header, "header", set()),
        (Claim, "step#/$defs/claim", set()),
        (PlannedAsk, "chain#/$defs/step/properties/ask", {"approvers"}),
        (PoolUse, "chain#/$defs/step/properties/pool", set()),
    ],
)
def test_records_and_schemas_know_the_same_keys(record, reference, untyped):
    assert record._by_key.keys() == schema.load(reference)["properties"].keys() - untyped


@pytest.mark.parametrize(
    ("reference", "left_out"),
    [("chain#/$defs/group", {"state", "outputs"}), ("step", {"outputs"})],  # Stored outputs are part of the result.
)
def test_each_key_of_a_planned_step_can_stand_on_a_group_and_is_checked_when_stored(reference, left_out):
    planned = schema.load("chain#/$defs/step")["properties"]
    allowed = {key for key, described in planned.items() if "not" not in described}
    assert allowed - schema.load(reference)["properties"].keys() == left_out


def test_the_table_of_kinds_agrees_with_the_schema_and_the_handlers():
    # Only an expansion makes a step of the kind `group`.
    assert list(KINDS) == [*schema.load("chain#/$defs/step")["properties"]["kind"]["enum"], "group"]
    assert set(Performer) == {kind.performer for kind in KINDS.values()}
    unknown = handler_for(kind_named("other"))
    assert [name for name, kind in KINDS.items() if handler_for(kind) is unknown] == ["plan", "group"]


keys = st.sampled_from("abcdefghijklmnopqrst")


@given(st.dictionaries(keys, st.integers()), st.lists(st.dictionaries(keys, st.none() | st.integers(), max_size=2)))
def test_every_copy_of_a_shared_map_stays_what_a_plain_copy_would_be(base, changes):
    copies = [(SharedMap(dict(base)), base)]
    for change in changes:
        shared, plain = copies[-1]
        copies.append((shared.changed(change), {k: v for k, v in (plain | change).items() if v is not None}))
    for shared, plain in copies:
        assert (dict(shared), len(shared)) == (plain, len(plain))
        assert [key in shared for key in "abcdefghijklmnopqrst"] == [key in plain for key in "abcdefghijklmnopqrst"]
        for older, older_plain in copies[-3:]:
            assert sorted(shared.added_since(older)) == sorted(plain.keys() - older_plain.keys())


def test_a_record_refuses_an_unknown_or_missing_attribute():
    with pytest.raises(TypeError):
        replace(Step.of(STORED), sate="done")
    with pytest.raises(TypeError):
        Step(id="a")


@pytest.mark.parametrize("pool", [{"name": "db"}, {"name": "db", "size": 1}, {"name": "db", "size": 2}, {}, "db"])
def test_a_typed_part_gives_back_what_was_stored_even_if_that_is_no_mapping(pool):
    step = Step.of(STORED | {"pool": pool})
    assert step.fields["pool"] == pool and step.pool.size == (2 if pool == {"name": "db", "size": 2} else 1)


def test_the_tables_of_keys_name_the_keys_of_the_schemas():
    assert header_keys.KEYS.keys() == schema.load("header")["properties"].keys()
    assert formats.STEP_KEYS.keys() <= schema.load("step")["properties"].keys()
    assert {key.partition(".")[0] for key in formats.HEADER_KEYS} <= schema.load("chain")["properties"].keys()
    assert max(*formats.STEP_KEYS.values(), *formats.HEADER_KEYS.values()) == formats.NEWEST
