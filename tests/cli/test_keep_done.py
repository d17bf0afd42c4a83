"""A plan with steps that are marked as done, as `export --keep-done` writes it, gets the checks of `retry`."""

import json

import yaml

from tests.support.command_line import call
from tests.support.library import tick


def maintenance(fleet, **undrain):
    """Steps whose `upgrade` fails until the file `mended` exists."""
    return [
        fleet.traced("drain"),
        fleet.traced("upgrade", f"[ -e {fleet.root}/mended ]", needs=["drain"]),
        fleet.traced("undrain", needs=["drain", "upgrade"], when="always", **undrain),
        fleet.traced("page", needs=["upgrade"], when="failed"),
    ]


def saved(machine):
    """Export the chain into a file. Returns its path and the warnings."""
    exported = call(machine, "export", "--keep-done")
    (path := machine.fleet.root / "saved.yml").write_text(exported.stdout)
    return path, exported.stderr


def test_a_spent_clean_up_is_named_and_the_handler_runs_again(fleet, solo):
    solo.plan(*maintenance(fleet))
    tick(solo)
    path, of_the_export = saved(solo)
    for warning in (of_the_export, call(solo, "plan", path).stderr):
        assert "the clean-up undrain has already run and may have undone drain" in warning
        assert "do not mark these as done: drain, undrain" in warning
    tick(solo)
    assert fleet.ran()[4:] == ["upgrade", "page"]


def test_the_plan_that_the_warning_asks_for_drains_and_undrains_again(fleet, solo):
    solo.plan(*maintenance(fleet))
    tick(solo)
    document = yaml.safe_load(saved(solo)[0].read_text())
    steps = [{key: value for key, value in step.items() if key != "state"} for step in document["steps"]]
    (fleet.root / "mended").touch()
    assert "clean-up" not in solo.run("plan", stdin=json.dumps(steps)).stderr
    tick(solo)
    assert fleet.ran()[4:] == ["drain", "upgrade", "undrain"]


def test_a_pending_clean_up_is_still_owed(fleet, solo):
    solo.plan(*maintenance(fleet, runs_on="elsewhere"))
    tick(solo)
    call(solo, "plan", saved(solo)[0])
    assert "undrain" in call(solo, "clear").stderr


def test_a_clean_up_stays_owed_over_a_plan_that_starts_from_the_beginning(fleet, solo):
    solo.plan(*maintenance(fleet, runs_on="elsewhere"))
    tick(solo)
    solo.plan(*maintenance(fleet, runs_on="elsewhere"))
    assert "undrain" in call(solo, "clear").stderr


def test_more_items_under_way_than_max_parallel_allows_are_refused(fleet, solo):
    group = {"id": "patch", "for_each": ["a", "b", "c"], "max_parallel": 1, "max_failures": 3}
    solo.plan(group | {"steps": maintenance(fleet)[:3]})
    tick(solo)
    (path, of_the_export), before = saved(solo), solo.refs()
    for message in (of_the_export, call(solo, "plan", path, code=1).stderr):
        assert "3 items under way (a, b, c), but its max_parallel is 1" in message
    assert solo.refs() == before


def test_a_handler_that_a_person_has_marked_as_done_gets_a_warning(fleet, solo):
    steps = [fleet.traced("work"), fleet.traced("page", needs=["work"], when="failed", state="done")]
    assert "the handler page is marked as done" in solo.run("plan", stdin=json.dumps(steps)).stderr


def test_the_export_of_a_finished_chain_plans_without_a_word(fleet, solo):
    (fleet.root / "mended").touch()
    solo.plan(*maintenance(fleet))
    tick(solo)
    path, of_the_export = saved(solo)
    assert of_the_export + call(solo, "plan", path).stderr == ""
    tick(solo)
    assert fleet.ran() == ["drain", "upgrade", "undrain"]
