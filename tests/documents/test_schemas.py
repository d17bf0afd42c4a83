"""The files in schemas/ are valid and described, and a stored document is read exactly when its schema accepts it."""

import json

import jsonschema
import pytest

from karr_foundation.documents import checking, schema
from karr_foundation.documents.reader import Document
from karr_foundation.errors import InvalidDocument
from tests.support.fleet import ROOT

SAMPLES = [
    ("step", {"id": "a", "kind": "shell", "command": "x", "needs": ["b"], "env": {"A": "1"}, "x-mine": [1]}),
    ("step", {"id": "a", "kind": "ticket", "repo": "r", "ticket": "1", "retries": 2}),
    ("step", {"id": "a", "kind": "question", "expect": ["yes"]}),
    ("step", {"kind": "shell", "state": "done", "claim": {"lease": 1.5}, "result": {"outputs": {"a": "b"}}}),
    ("header", {"id": "c", "steps": 2}),
    ("question", {"question": "Go?", "options": ["yes"], "deadline": "2026-01-31T23:59:00Z"}),
    ("answer", {"question": "Go?", "answer": "yes"}),
    ("config", {"labels": ["web"], "trust": {"allowed_signers": "f"}, "agents": {"a": {"command": "x"}}}),
]
ODD = [None, True, 0, -1, 1.5, 2.0, 10**10, "", " ", "a", "a\n", "a\0", "a" * 201, "shell", "ticket", "plan", "done"]
ODD += [[], [""], ["a"], [True], [None], {}, {"a": 1}, {"a b": "c"}, {"a": []}, {"token": 1}]


def described_keys(node, path=""):
    for key, child in node.get("properties", {}).items():
        yield f"{path}/{key}", child
        yield from described_keys(child, f"{path}/{key}")
    for keyword in ("items", "additionalProperties"):
        if isinstance(node.get(keyword), dict):
            yield from described_keys(node[keyword], path)


def test_every_file_is_a_valid_schema_that_the_command_can_print():
    files = sorted((ROOT / "schemas").glob("*.json"))
    assert [file.stem for file in files] == sorted(schema.NAMES)
    for file in files:
        jsonschema.Draft202012Validator.check_schema(json.loads(file.read_bytes()))


@pytest.mark.parametrize("name", schema.NAMES)
def test_every_key_is_described(name):
    keys = dict(described_keys(schema.load(name)))
    assert keys
    assert [path for path, key in keys.items() if not key.get("errorMessage" if "not" in key else "description")] == []


@pytest.mark.parametrize(("reference", "sample"), SAMPLES)
def test_ordinary_documents_are_accepted_and_each_single_fault_is_put_into_words(reference, sample):
    described = schema.load(reference)
    validator = jsonschema.Draft202012Validator(described)
    assert checking.checked(Document(sample), reference) == sample and validator.is_valid(sample)
    changed = [sample | {key: odd} for key in (*described["properties"], "other") for odd in ODD]
    shortened = [{key: sample[key] for key in sample if key != gone} for gone in sample]
    for value in (*changed, *shortened, *ODD):
        try:
            assert validator.is_valid(checking.checked(Document(value), reference)), value
        except InvalidDocument as refusal:
            assert all(refusal.problems) and not validator.is_valid(schema.conform(value, described)), value


def test_a_value_that_has_passed_under_one_key_or_type_is_still_checked_under_another():
    step = {"id": "a", "kind": "shell", "command": "c", "retries": 1}
    assert checking.problems(step, "step") == []
    for wrong in ({"retries": True}, {"lock": "c"}, {"lock": "c"}):
        assert [problem.location for problem in checking.problems(step | wrong, "step")] == [tuple(wrong)]
