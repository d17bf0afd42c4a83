"""Scripts, parameters, secrets and what needs pass on, with real processes."""

import json
import os

from tests.support.command_line import call, call_json, status_by_step
from tests.support.fleet import HUB, shell
from tests.support.hubs import set_step_fields
from tests.support.library import tick

PASSWORD = "it's a s3cret"


def test_a_script_stops_at_any_failure_and_a_shebang_picks_the_interpreter(fleet, solo):
    after = f"echo $KARR_STEP >> {fleet.trace}"
    solo.plan(
        {"id": "line", "script": f"cp /no/such/db b.db\n{after}"},
        {"id": "pipe", "script": f"false | cat\n{after}"},
        {"id": "unset", "script": f"echo $NO_SUCH\n{after}"},
        {"id": "guard", "command": f"#!/usr/bin/env bash\nif [[ -d / ]]; then exit 7; fi\n{after}"},
        {"id": "python", "script": f"#!/usr/bin/env python3\nopen({str(fleet.trace)!r}, 'a').write('python\\n')"},
        {"id": "long", "command": f": {'x' * 200_000}; {after}"},
        {
            "id": "home",
            "repo": "~",
            "command": f'test "$PWD" = "$HOME" && {after}',
            "runs_on": os.uname().nodename.upper(),
        },
    )
    tick(solo)
    assert fleet.ran() == ["home", "long", "python"]
    assert solo.steps()["guard"]["result"]["exit"] == 7
    assert {path.suffix for path in solo.path.glob(".git/karr-chain/output/*/*")} == {".log"}


def test_a_parameter_is_a_variable_and_never_code(fleet, solo):
    value, seen = "$(touch pwned) `touch pwned` '; ~", fleet.root / "seen"
    steps = [
        {"id": "a", "env": {"B": {"expand": "~/$A"}}, "script": f'printf "%s\\n" "$A" "$B" "$C" > {seen}'},
        {"id": "unset", "env": {"B": {"expand": "$NO_SUCH"}}, "command": "true"},
    ]
    chain = json.dumps({"params": {"A": None, "C": "default"}, "steps": steps})
    ended = solo.json("run", "-", "-p", f"A={value}", "--param=C=given", stdin=chain, code=3)
    assert seen.read_text().splitlines() == [value, f"{os.environ['HOME']}/{value}", "given"]
    assert not (solo.path / "pwned").exists()
    assert (ended["params"], ended["steps"][1]["reason"]) == (
        {"A": value, "C": "given"},
        "env.B cannot be expanded: $NO_SUCH is not set",
    )
    assert "NAME=VALUE" in solo.run("plan", "-p", "A", stdin=chain, code=2).stderr


def test_outputs_that_fit_no_environment_come_through_the_inputs_file(fleet, solo, stores, monkeypatch):
    monkeypatch.setattr(os, "sysconf", lambda name, real=os.sysconf: 250_000 if name == "SC_ARG_MAX" else real(name))
    seen = fleet.root / "seen"
    solo.plan(
        *(shell(id) for id in "abc"),
        shell("reads", f'test -z "$KARR_IN_A_BIG" && cp "$KARR_INPUTS" {seen}', needs=list("abc")),
        shell("other", needs=list("abc")),
        shell("own", 'test "$KARR_INPUTS" = mine', env={"KARR_INPUTS": "mine"}),
    )
    for id in "abc":
        set_step_fields(stores(solo), id, state="done", result={"outputs": {"big": "x\n" * 30_000}})
    tick(solo)
    assert json.loads(seen.read_text())["b"] == {"state": "done", "outputs": {"big": "x\n" * 30_000}}
    assert "read them from $KARR_INPUTS" in solo.steps()["other"]["result"]["detail"]
    assert solo.states()["own"] == "done"


def test_a_secret_reaches_the_command_and_nothing_else(fleet, a, b):
    heard, used = fleet.root / "heard", fleet.root / "used"
    (fleet.root / "password").write_text(PASSWORD + "\n")
    a.configure(
        secrets={"db": {"file": "../password"}, "same": {"command": "cat ../password"}}, notify=f"cat >> {heard}"
    )
    split = 'printf %s "${PW:0:5}"; sleep 0.1; echo "${PW:5}"'
    a.plan(
        {"id": "loud", "script": f'echo "$PW" > {used}; {split}; set -x; test -z "$PW"'},
        {"id": "leaky", "script": 'echo "url=db://$PW" >> "$KARR_OUTPUT"', "env": {"PW": {"secret": "same"}}},
        defaults={"env": {"PW": {"secret": "db"}}, "share_output": True},
    )
    assert "with the secret db, which" in tick(b).text and set(b.states().values()) == {"pending"}
    said = a.tick("--verbose")
    steps = fleet.remote.steps()
    assert used.read_text() == PASSWORD + "\n"
    assert steps["loud"]["result"]["output"] == "***\n+ test -z '***'\n"
    assert steps["leaky"]["state"] == "failed" and "outputs" not in steps["leaky"]["result"]
    everything = [said.stdout, said.stderr, heard.read_text()]
    everything += [side.git("cat-file", "--batch-all-objects", "--batch") for side in (a, fleet.remote)]
    everything += [path.read_text("latin-1") for path in a.path.glob(".git/karr-chain/**/*") if path.is_file()]
    assert "test -z '***'" in heard.read_text() and not any("s3cret" in text for text in everything)


def test_the_tick_warns_of_a_short_secret_and_runs_the_step(fleet, solo):
    solo.configure(secrets={"pin": {"command": "echo 1"}, "long": {"command": "echo Zebra-77"}})
    solo.plan(fleet.traced("x", env={"PIN": {"secret": "pin"}, "LONG": {"secret": "long"}}))
    [warning] = solo.tick().stderr.splitlines()
    assert "the secret pin is so short" in warning and fleet.ran() == ["x"]


def test_a_secret_that_cannot_be_read_leaves_its_step_pending_and_fails_doctor(fleet, solo):
    ran = fleet.root / "ran"
    solo.configure(
        secrets={"gone": {"file": "nowhere"}, "locked": {"command": f"touch {ran}; echo s3cret >&2; exit 2"}}
    )
    solo.plan(*(fleet.traced(name, env={"PW": {"secret": name}}) for name in ("gone", "locked")))
    assert status_by_step(solo)["locked"]["state"] == "pending" and not ran.exists()
    warnings = tick(solo).warnings
    assert "nowhere: No such file" in warnings and "exit=2" in warnings and "s3cret" not in warnings
    assert (fleet.ran(), solo.refs(HUB + "log/")) == ([], {})
    checks = call_json(solo, "doctor", code=1)["checks"]
    assert [check["status"] for check in checks if check["check"] == "secrets"] == ["fail", "fail"]


def test_an_alert_carries_the_end_of_the_output_and_only_wanted_events_are_sent(fleet, solo):
    heard = fleet.root / "heard"
    solo.configure(notify=f"cat >> {heard}", notify_on=["step_failed"])
    solo.plan(shell("copy", r"printf '1%%\r50%%\r\033[32m99%%\033[0m\n\ndisk is full\n'; exit 1"))
    solo.plan(shell("fine"), name="other")
    assert solo.tick("--quiet").stdout.splitlines()[-3:] == [
        "    | 99%",
        "    | disk is full",
        "    git karr-chain retry copy",
    ]
    assert [json.loads(line)["output"] for line in heard.read_text().splitlines()] == ["99%\ndisk is full"]
    assert "disk is full" in call(solo, "status").stdout
