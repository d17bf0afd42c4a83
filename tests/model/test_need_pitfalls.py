"""`plan` warns of a step that counts on a need which may be skipped or may have failed, and says what to write."""

import pytest

from tests.support.fan_outs import chain_of, planned, worked

DEPLOY = [{"id": "deploy", "command": "true"}, {"id": "stop", "needs": "deploy", "when": "failed", "command": "true"}]
BUILD = {"id": "build", "command": "true"}
CONDITION = {"if": "KARR_STATE_FIRST == done"}


def started(steps, *failing):
    return {step.id for step in worked(chain_of(planned(steps)), *failing).steps.values() if step.attempts}


def warnings(build, **ship):
    """The warnings about `ship`, which needs `build`."""
    first = {"id": "first", "command": "true"}
    return planned(
        [first, BUILD | {"needs": "first"} | build, {"id": "ship", "needs": ["first", "build"]} | ship]
    ).warnings


@pytest.mark.parametrize("restore", [{}, {"for_each": ["a"]}])
def test_a_step_after_a_handler(restore):
    (warning,) = planned([*DEPLOY, {"id": "restore", "needs": "stop", "command": "true", **restore}]).warnings
    assert "runs when deploy succeeds, and not when it fails" in warning
    assert "write `when: failed` and `needs: [deploy, stop]`" in warning


def test_what_that_warning_says_to_write_runs_only_after_a_failure():
    steps = [*DEPLOY, {"id": "restore", "needs": ["deploy", "stop"], "when": "failed", "command": "true"}]
    assert planned(steps).warnings == ()
    assert (started(steps), started(steps, "deploy")) == ({"deploy"}, {"deploy", "stop", "restore"})


def test_a_step_that_is_meant_to_go_on_either_way_gets_no_warning():
    steps = [DEPLOY[0] | {"may_fail": True}, DEPLOY[1], {"id": "next", "needs": ["deploy", "stop"], "command": "true"}]
    assert planned(steps).warnings == ()


@pytest.mark.parametrize(
    ("build", "ship", "cause"),
    [
        (CONDITION, {"command": 'rm -r "/srv/$KARR_IN_BUILD_FILE"'}, "build is skipped by its `if`"),
        (CONDITION, {"script": "#!/bin/sh\nls /srv/${KARR_IN_BUILD_FILE}"}, "build is skipped by its `if`"),
        ({"may_fail": True}, {"command": "ls /srv/$KARR_IN_BUILD_FILE"}, "build has failed"),
        ({}, {"command": "ls /srv/$KARR_IN_BUILD_FILE", "when": "always"}, "build has failed or never ran"),
    ],
)
def test_an_output_that_may_be_unset(build, ship, cause):
    (warning,) = warnings(build, **ship)
    assert f"$KARR_IN_BUILD_FILE is empty when {cause}" in warning
    assert "${KARR_IN_BUILD_FILE:?}" in warning


@pytest.mark.parametrize(
    "ship",
    [
        {"command": "ls /srv/${KARR_IN_BUILD_FILE:?}"},
        {"command": "ls /srv/${KARR_IN_BUILD_FILE:-none}"},
        {"command": "set -u; ls /srv/$KARR_IN_BUILD_FILE"},
        {"command": '[ -z "$KARR_IN_BUILD_FILE" ] || ls "/srv/$KARR_IN_BUILD_FILE"'},
        {"command": "ls /srv/$KARR_IN_BUILD_FILE", **CONDITION},
        {"command": "ls /srv/$KARR_IN_FIRST_FILE"},
        {"script": "ls /srv/$KARR_IN_BUILD_FILE"},
    ],
)
def test_a_guarded_output_gets_no_warning(ship):
    assert warnings(CONDITION, **ship) == ()
