"""What has passed its schema is not checked again, and nothing else is ever spared."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from karr_foundation.documents import schema, validator
from karr_foundation.hub.layout import read_step
from karr_foundation.recent import Recent

GOOD, BAD = {"id": "a", "kind": "plan", "retries": 1}, {"id": "a", "kind": "plan", "retries": True}


@pytest.fixture
def new_process(monkeypatch):
    """Call this to forget what a process remembers. Returns the list of values that reach `jsonschema` from then on."""
    checked, real = [], validator._validator

    class Watching:
        def __init__(self, reference):
            self.iter_errors = lambda value: checked.append(value) or real(reference).iter_errors(value)

    def forget():
        monkeypatch.setattr(validator, "_passed_earlier", set())
        monkeypatch.setattr(validator, "_passed_now", Recent(10))
        checked.clear()
        return checked

    monkeypatch.setattr(validator, "_validator", Watching)
    return forget


def is_valid(cache, value, reference="step"):
    with validator.cached_in(cache):
        return not list(validator.errors(value, reference))


def test_only_the_same_value_under_the_same_schema_is_spared(tmp_path, new_process):
    new_process()
    assert is_valid(cache := tmp_path / "cache/passed", GOOD) and not is_valid(cache, BAD)
    checked = new_process()
    assert is_valid(cache, GOOD) and not is_valid(cache, BAD) and not is_valid(cache, GOOD, "job")
    assert [value is BAD for value in checked] == [True, False]


def test_another_users_cache_is_neither_trusted_nor_written(tmp_path, new_process, monkeypatch):
    new_process()
    is_valid(cache := tmp_path / "passed", GOOD)
    before, checked = cache.read_text(), new_process()
    monkeypatch.setattr(os, "geteuid", lambda: cache.stat().st_uid + 1)
    assert is_valid(cache, GOOD) and checked == [GOOD] and cache.read_text() == before


def test_a_cache_that_is_full_damaged_or_unwritable_does_no_harm(tmp_path, new_process):
    new_process()
    (cache := tmp_path / "passed").write_bytes(b"\xff\0 " * 2**19)
    assert is_valid(cache, GOOD) and cache.stat().st_size < 100
    assert is_valid(cache / "below a file", GOOD) and not is_valid(cache / "below a file", BAD)


STEP_KEYS = sorted(schema.load("chain#/$defs/step")["properties"])
VALUES = st.sampled_from(["shell", "ticket", "question", "x", "", 1, -1, True, None, [], ["a"], {}, {"name": "p"}])


@given(st.lists(st.fixed_dictionaries({"id": VALUES, "kind": VALUES}), min_size=3, max_size=3), st.data())
def test_the_quick_validator_finds_what_the_standard_one_does(steps, data):
    keys = data.draw(st.lists(st.sampled_from(STEP_KEYS), max_size=3))
    standard = jsonschema.Draft202012Validator(schema.load("chain#/$defs/step"))
    for step in ({**step, **{key: data.draw(VALUES) for key in keys}} for step in steps):
        ours, theirs = validator.errors(step, "chain#/$defs/step"), standard.iter_errors(step)
        assert sorted((e.json_path, e.message) for e in ours) == sorted((e.json_path, e.message) for e in theirs)


def all_of_rules(node):
    if isinstance(node, dict):
        yield from node.get("allOf", ())
    for inner in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from all_of_rules(inner)


def looks_only_at_keys_and_kind(rule):
    def is_fine(keyword, inner):
        if keyword == "properties":
            return all(key == "kind" or each is False or each.get("not") == {} for key, each in inner.items())
        if keyword in ("if", "then", "else", "not"):
            return looks_only_at_keys_and_kind(inner)
        if keyword in ("anyOf", "oneOf", "allOf"):
            return all(map(looks_only_at_keys_and_kind, inner))
        return keyword in ("required", "dependentRequired", "errorMessage", "description")

    return all(is_fine(*pair) for pair in rule.items())


def test_each_all_of_rule_depends_only_on_a_steps_shape_as_the_validator_assumes():
    rules = [rule for name in schema.NAMES for rule in all_of_rules(schema.load(name))]
    assert rules and [rule for rule in rules if not looks_only_at_keys_and_kind(rule)] == []
    assert not looks_only_at_keys_and_kind({"if": {"properties": {"retries": {"minimum": 1}}}})


def test_threads_may_read_steps_at_once(monkeypatch):
    monkeypatch.setattr(validator, "_passed_now", Recent(3))

    def read(thread):
        payload = f"kind: plan\nchain: c\nx-thread: {thread}\nretries: %d\n".encode()
        return [read_step(payload % number, "chain/step/a").retries for number in range(300)]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(read, range(4))) == [list(range(300))] * 4
    finally:
        sys.setswitchinterval(interval)
