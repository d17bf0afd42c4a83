"""Fan-outs on a real hub: what their commands get, what a person sees, and what a machine with `trust` accepts."""

import json
import time

from tests.support.command_line import call, call_json
from tests.support.fan_outs import PATCH, patching
from tests.support.fleet import HUB, finish, shell, until_exists, wait_for
from tests.support.jobs import add_job, stamp
from tests.support.library import tick
from tests.support.servers import sign_with_new_key


def test_items_and_outputs_reach_the_commands_as_text(solo):
    odd = "$(touch run) 'x'"
    steps = [
        shell("get", 'echo "it=$KARR_ITEM" > "$KARR_OUTPUT"'),
        shell("use", 'echo "seen=$KARR_IN_GET_IT $KARR_STATE_GET" > "$KARR_OUTPUT"', needs="get"),
    ]
    solo.plan({"id": "g", "for_each": ["010", odd], "steps": steps}, shell("sum", 'cp "$KARR_INPUTS" in', needs="g"))
    tick(solo)
    inputs = json.loads((solo.path / "in").read_text())
    assert inputs["g"] == {"state": "done", "outputs": {"done": "2", "failed": "0"}}
    assert inputs["g-010-use"] == {"state": "done", "outputs": {"seen": "010 done"}, "item": "010"}
    assert inputs["g-touch-run-x-use"]["outputs"] == {"seen": f"{odd} done"}
    assert not (solo.path / "run").exists()


def test_status_folds_a_group_but_for_its_failure_which_an_amendment_can_take_out(fleet, solo):
    keys = {"steps": [PATCH[0], fleet.traced("upgrade", '[ "$KARR_ITEM" != a ]', needs="drain")], "max_failures": 1}
    solo.plan(*patching("abc", **keys))
    tick(solo)
    shown = call(solo, "status").stdout
    assert "2 of 3 items done; failed: a" in shown
    assert ("patch-a-upgrade" in shown, "patch-b-upgrade" in shown) == (True, False)
    assert "patch-b-upgrade" in call(solo, "status", "--all").stdout
    (path := fleet.root / "fewer.json").write_text(json.dumps(patching("bc", **keys)))
    call(solo, "plan", "--amend", path)
    tick(solo)
    assert (call_json(solo, "status")["state"], len(fleet.ran())) == ("done", 3)
    assert solo.steps()["patch"]["result"]["detail"] == "2 of 2 items done"


def test_a_halted_group_does_not_sum_up_on_a_view_that_lacks_an_item_begun_elsewhere(fleet, a, b):
    begun = until_exists(fleet.root / "begun")
    command = f"if [ $KARR_ITEM = x ]; then echo x >> {fleet.trace}; {begun}; exit 1; fi"
    a.plan({"id": "g", "for_each": ["x", "y"], "command": command})
    process = a.start("chain", "--jobs", 1)
    wait_for(fleet.ran)
    tick(b)
    (fleet.root / "begun").touch()
    finish(process)
    tick(b)
    assert fleet.remote.steps()["g"]["result"]["detail"] == "1 of 2 items done; failed: x; max_failures is 0"


def test_a_signed_job_runs_only_for_items_that_its_selector_means(fleet, a, b):
    trust = {"allowed_signers": str(sign_with_new_key(fleet, a))}
    record = {"name": "web1", "labels": ["web"], "seen": stamp(time.time())}
    fleet.remote.write(HUB + "machines/web1", json.dumps(record))
    group = {"id": "g", "for_each": {"machines": "web", "except": ["web9"]}, "command": fleet.traced("work")["command"]}
    add_job(a, group, options=["--sign"])
    call(a, "job", "start", "report")
    refs = {ref: fleet.remote.read(ref) for ref in fleet.remote.refs(HUB) if ref.endswith(("/g", "/g-web1"))}
    assert len(refs) == 2

    def forge(name):
        fleet.remote.git("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in forged))
        forged[:] = [ref.replace("web1", name) for ref in refs]
        for ref, text in zip(forged, refs.values(), strict=True):
            fleet.remote.write(ref, text.replace("web1", name))

    forged = list(refs)
    for name, labels, words in ("web9", ["web"], "is not run"), ("db1", ["db"], "web"), ("web1", ["web"], "done"):
        assert fleet.ran() == []
        forge(name)
        b.configure(machine=name, labels=labels, trust=trust)
        report = tick(b)
        assert words in report.text
        assert ("is not run" in report.text) == (name == "web9")
    assert fleet.ran() == ["work"]
