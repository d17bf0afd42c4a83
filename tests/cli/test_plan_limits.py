"""A document that would take too long or too much to work out is refused with its true cause, and stores nothing."""

import json
import resource

import pytest

SLOW = "([a-z0-9]+,?)+"
HOSTS = "webserver01,webserver02,webserver03,cacheserver01,cacheserver02,db-1"


def in_one_gigabyte():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))


def refusal(machine, document, *words):
    """What `plan`, or another command, says as it refuses the document."""
    (machine.path / "big.json").write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")
    said = machine.run(*(words or ["plan"]), "big.json", code=1, preexec_fn=in_one_gigabyte).stderr
    assert "big.json:" in said
    assert machine.refs() == {}
    return said


def with_pattern(pattern, **declared):
    return {"params": {"HOSTS": {"pattern": pattern, **declared}}, "steps": [{"id": "x", "command": "true"}]}


def fan_out(items, **keys):
    return {"id": "each", "for_each": [f"i{number}" for number in range(items)], **keys}


@pytest.mark.parametrize(("pattern", "value"), [(SLOW, HOSTS), ("(a|aa)+", "a" * 99 + "b")], ids=["hosts", "letters"])
def test_a_pattern_that_backtracks_without_end(solo, pattern, value):
    assert "parameter HOSTS" in refusal(solo, with_pattern(pattern), "plan", "-p", f"HOSTS={value}")


def test_a_slow_pattern_is_named_as_such(solo):
    assert "took more than 1 s" in refusal(solo, with_pattern("(a|aa)+", default="a" * 99 + "b"))


def test_a_pattern_whose_repeats_multiply(solo):
    assert "with its repeats written out" in refusal(solo, with_pattern("((a{1000}){1000}){1000}", default="a"))


def test_a_value_that_fits_the_slow_pattern_is_taken(solo):
    solo.run("plan", "-p", "HOSTS=web01,web02,db1", stdin=json.dumps(with_pattern(SLOW)))
    assert solo.json("status")["params"] == {"HOSTS": "web01,web02,db1"}


def test_a_long_script_in_many_items(solo):
    assert "MiB of text, but the limit is 64 MiB" in refusal(solo, [fan_out(2000, script="true\n" * 200_000)])


def test_long_defaults_in_many_steps(solo):
    steps = [{"id": f"s{number}", "command": "true"} for number in range(2000)]
    document = {"defaults": {"env": dict.fromkeys("ABCDEFGHIJ", "x" * 90_000)}, "steps": steps}
    assert "MiB of text, but the limit is 64 MiB" in refusal(solo, document)


def test_many_items_with_many_needs(solo):
    needs = [f"s{number}" for number in range(5000)]
    steps = [*({"id": id, "command": "true"} for id in needs), fan_out(10_000, needs=needs, command="true")]
    assert "needs, but the limit is 500,000" in refusal(solo, steps)


def test_parameters_that_fit_into_no_environment(solo):
    document = {"params": {f"P{n}": "x" * 100_000 for n in range(30)}, "steps": [{"id": "x", "command": "true"}]}
    assert "the parameters take 3,000,380 bytes as variables" in refusal(solo, document)


@pytest.mark.parametrize(("words", "line"), [(["plan"], "# 😀😀😀😀\n"), (["job", "add"], ': ""\n')])
def test_a_script_that_grows_when_it_is_stored(solo, words, line):
    script = line * (5_800_000 // len(json.dumps(line, ensure_ascii=False).encode()[1:-1]))
    said = refusal(solo, {"name": "big", "steps": [{"id": "x", "script": script}]}, *words)
    assert "escaped it takes" in said and "the limit is 7 MiB" in said


def test_a_plain_script_of_that_size_runs(fleet, solo):
    script = f"# {'x' * 97}\n" * 58_000 + f"echo x >>{fleet.trace}"
    solo.run("run", "-", stdin=json.dumps([{"id": "x", "script": script}]))
    assert fleet.ran() == ["x"]
