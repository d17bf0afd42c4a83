"""Python programs written for any release keep working."""

import sys

from tests.support.compatibility import differences, losses, run_program

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def broken_calls(old, new):
    """Why a call that suited the `old` parameters may not suit the `new` ones."""
    by_name = {parameter["name"]: parameter for parameter in new}
    for position, parameter in enumerate(old):
        name = parameter["name"]
        if by_name.get(name) != parameter:
            yield f"{parameter} became {by_name.get(name)}"
        elif parameter["kind"] in POSITIONAL and new.index(parameter) != position:
            yield f"{name} has moved"
    for name in by_name.keys() - {parameter["name"] for parameter in old}:
        if by_name[name]["default"] is None and not by_name[name]["kind"].startswith("VAR_"):
            yield f"{name} is new and has no default"


def test_every_exported_name_and_public_member_keeps_its_signature(release):
    old, new = (run_program(python, "describe_api.py") for python in (release.python, sys.executable))
    assert {"KarrError", "ChainStore.write_chain", "Executor.__init__", "Git.person"} <= old.keys()
    assert {name: new.get(name, {}).get("role") for name in old} == {name: old[name]["role"] for name in old}
    broken = [
        f"{name}: {why}" for name in old for why in broken_calls(old[name]["parameters"], new[name]["parameters"])
    ]
    assert broken == []


def test_a_program_gets_the_same_plain_data_and_its_report_callback_the_same_events(release, a, fleet):
    old = run_program(release.python, "use_library.py", cwd=a.path)
    new = run_program(sys.executable, "use_library.py", cwd=fleet.clone("b", fleet.bare("other.git").path).path)
    assert losses(old, new) == []
    steps = [event["step"] for event in new["reported"] if event["event"] in ("done", "failed")]
    assert [(step["id"], step["state"], step["needs"], step["repo"], step["exit"]) for step in steps] == [
        ("build", "done", [], ".", 0),
        ("approve", "done", ["build"], None, None),
        ("broken", "failed", ["approve"], ".", 7),
    ]


def test_a_program_that_uses_what_0_2_added_gets_the_same_plain_data(released_0_2, fleet):
    old = run_program(released_0_2.python, "use_library_of_0_2.py", cwd=fleet.solo("old").path)
    new = run_program(sys.executable, "use_library_of_0_2.py", cwd=fleet.solo("new").path)
    assert losses(old, new) == []
    for returned in (old, new):
        assert returned["amend_chain"] == ["ship"]
        assert [row["params"] for row in returned["history"]] == [{"VERSION": "2"}, {"VERSION": "1.10"}]
        assert returned["past_chain"]["steps"][1]["result"]["outputs"] == {"v": "1.10"}
        assert returned["job"]["last_success"]["params"] == {"REGION": "us"}
        assert (returned["jobs after remove"], returned["history after forget"]) == ([], [])
    assert differences(old["export_chain with keep_done"], new["export_chain with keep_done"]) == []
