"""A start that cannot begin now waits in the hub, and any tick begins it in its turn or drops it aloud."""

import json
import signal

import pytest

from karr_foundation import Git, Jobs
from karr_foundation.execution import queued_starts
from karr_foundation.hub.hub import Hub
from karr_foundation.model.planning.fan_out import find_nothing
from karr_foundation.model.start_queue import Start
from tests.support.alerts import health, inbox, problems
from tests.support.boards import make_board
from tests.support.clocks import let_time_pass
from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, finish, shell, wait_for
from tests.support.jobs import HOUR, NOON, Clock, add_job
from tests.support.library import tick
from tests.support.queues import add_noting_job, queue, waiting
from tests.support.servers import sign_with_new_key
from tests.support.shared_output import Meter
from tests.support.wire import Wire
from tests.support.workers import start_worker


def fill(machine, count, name="deploy"):
    jobs = Jobs(machine.path)
    with jobs.git:
        return [jobs.queue(name, {"N": number}) for number in range(count)]


@pytest.mark.parametrize("protocol", [0, 2])
def test_starts_run_in_order_and_a_key_keeps_only_the_newest(fleet, a, b, protocol):
    for machine in (a, b):
        machine.git("config", "protocol.version", protocol)
    add_noting_job(a, then='[ "$N" != fails ]')
    first = queue(a, "first")
    assert first == {"name": "deploy", "start": 1, "chain": first["chain"], "ahead": 0, "replaced": None}
    assert fleet.remote.document(HUB + "chains/deploy/meta")["id"] == first["chain"]
    told = [queue(b, "old", "--key", "main"), queue(a, "fails"), queue(b, "new", "--key", "main")]
    assert [(one["chain"], one["ahead"], one["replaced"]) for one in told] == [
        (None, 0, None),
        (None, 1, None),
        (None, 1, 2),
    ]
    shown = call_json(a, "job", "show", "deploy")
    assert [(one["start"], one["key"], one["params"]) for one in shown["queue"]] == [
        (3, None, {"N": "fails"}),
        (4, "main", {"N": "new"}),
    ]
    assert shown["dropped"] == [{"start": 2, "reason": "replaced by start 4"}]
    assert "by hand; 2 queued" in call(a, "job", "list").stdout and "N=new" in call(a, "job", "show", "deploy").stdout
    tick(b)
    assert fleet.ran() == ["first", "fails", "new"] and waiting(fleet.remote) == []
    rows = call_json(a, "history", "--name", "deploy")
    assert [(row["start"], row["state"], row["trigger"]) for row in rows] == [
        (4, "done", "manual"),
        (3, "failed", "manual"),
        (1, "done", "manual"),
    ]
    assert call_json(a, "audit")[0]["detail"] == "queued as start 4, in place of start 2; N=new"


@pytest.mark.parametrize("keep", [1, 100])
def test_the_failure_of_a_chain_that_the_next_start_replaces_at_once_is_told(fleet, a, b, monkeypatch, keep):
    clock, boxes = Clock(monkeypatch), (inbox(a), inbox(b))
    add_noting_job(a, then='echo private; [ "$N" != 0 ]', keep=keep)
    tick(b)
    fill(a, 5)
    tick(a), tick(b), tick(a)
    assert [box.kinds() for box in boxes] == [["step_failed"]] * 2
    assert "private" not in fleet.remote.read(HUB + "meta/notices")
    assert keep == 1 or boxes[0].events()[0]["output"] == "private"
    assert [(entry["kind"], entry["fix"]) for entry in problems(b)] == [
        ("step_failed", "git karr-chain history --name deploy")
    ]
    clock.set(NOON + HOUR)
    assert [entry["severity"] for entry in health(b)] == ["note"]


def test_no_retry_is_offered_that_could_hit_the_next_start(solo):
    add_noting_job(solo)
    chain = fill(solo, 2)[0]["chain"]
    call(solo, "cancel", "work", "--name", "deploy")
    assert [entry["fix"] for entry in problems(solo)] == [f"git karr-chain status --chain {chain} --name deploy"]


def test_the_next_start_begins_in_the_push_of_the_last_result(fleet, a):
    add_noting_job(a)
    fill(a, 4)
    meter = Meter(a)
    tick(a)
    assert fleet.ran() == ["0", "1", "2", "3"]
    assert len(meter.pushes()) == 4 + 3 + 2  # Claims, starts, the last result, and the folding.


def test_the_summary_counts_the_steps_of_earlier_starts_apart(fleet, solo):
    add_noting_job(solo, then='[ "$N" != 0 ]')
    fill(solo, 3)
    [summary] = [event["detail"] for event in call_json(solo, "chain")["events"] if event["event"] == "summary"]
    last = solo.document(HUB + "chains/deploy/meta")["id"]
    assert summary == f"chain deploy ({last}): 1 done; before it, 2 chains: 1 done, 1 failed"


def test_it_does_not_wait_for_a_pull_while_another_chain_runs(fleet, a, held):
    a.plan(held.step("long"))
    add_noting_job(a)
    fill(a, 3)
    process = a.start("chain", "--jobs", "2", "--json")
    wait_for(lambda: len(fleet.ran()) == 4)
    held.release()
    assert sum("began start" in event["detail"] for event in json.loads(finish(process).stdout)["events"]) == 2


def test_a_paused_job_keeps_its_starts_and_a_plain_start_does_not_pass_them(fleet, solo):
    add_noting_job(solo)
    call(solo, "pause", "--name", "deploy")
    assert "resume --name deploy" in call(solo, "job", "start", "deploy", "--queue").stderr
    tick(solo)
    assert not fleet.ran() and [entry["message"][-25:] for entry in health(solo)] == ["with 1 start in its queue"]
    call(solo, "resume", "--name", "deploy")
    assert "start 1 waits in the queue" in call(solo, "job", "start", "deploy", code=1).stderr
    assert "it is the turn of start 1" in solo.tick("--dry-run").stdout and waiting(solo) == [None]
    tick(solo)
    assert fleet.ran() == ["deploy"]


def test_unqueue_drops_one_or_all_and_says_what_became_of_another(fleet, solo):
    box = inbox(solo)
    add_noting_job(solo)
    chain = fill(solo, 5)[0]["chain"]
    assert [one["params"] for one in call_json(solo, "job", "unqueue", "deploy", "3")] == [{"N": "2"}]
    assert waiting(solo) == ["1", "3", "4"]
    for number, why in (("1", f"has begun as chain {chain}"), ("3", "unqueued by"), ("9", "`job show` lists")):
        assert why in call(solo, "job", "unqueue", "deploy", number, code=1).stderr
    assert "whole number" in call(solo, "job", "unqueue", "deploy", "x", code=2).stderr
    assert [one["start"] for one in call_json(solo, "job", "unqueue", "deploy")] == [2, 4, 5]
    assert call_json(solo, "job", "unqueue", "deploy") == []
    tick(solo)
    assert fleet.ran() == ["0"] and box.events() == []
    assert [entry["detail"] for entry in call_json(solo, "audit")[:2]] == ["start 2, 4, 5", "start 3"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["deplo", "--queue"], 1, "did you mean 'deploy'"),
        (["deploy", "--queue", "-p", "M=1"], 1, "it has no parameter 'M'"),
        (["deploy", "--queue", "-p", "N=x"], 1, "'x' is not one of"),
        (["deploy", "--queue"], 1, "parameter N needs a value"),
        (["deploy", "--queue", "-p", "N=1", "--key", ""], 1, "must be one line of text"),
        (["deploy", "--queue", "-p", "N=1", "--key", "a\nb"], 1, "must be one line of text"),
        (["deploy", "--queue", "-p", "N=1", "--key", "k" * 201], 1, "1 to 200 characters"),
        (["deploy", "--key", "k"], 2, "--key goes with --queue"),
        (["own", "--queue"], 1, "has no queue"),
        (["own", "--queue", "--on", "web"], 2, "has no queue"),
    ],
)
def test_a_start_that_could_never_begin_is_refused_at_once(solo, arguments, code, message):
    add_noting_job(solo, params={"N": {"choices": ["1"]}})
    add_noting_job(solo, "own", each_machine="web")
    queue(solo, "1")
    before = solo.refs()
    assert message in call(solo, "job", "start", *arguments, code=code).stderr and solo.refs() == before


def test_at_most_a_hundred_wait(solo):
    add_noting_job(solo)
    fill(solo, 100)
    queue(solo, "keyed", "--key", "main")
    assert "is full" in call(solo, "job", "start", "deploy", "--queue", code=1).stderr
    assert queue(solo, "newer", "--key", "main")["ahead"] == 99 and len(waiting(solo)) == 100


def test_a_start_uses_the_definition_of_its_beginning_and_one_that_no_longer_fits_is_dropped(fleet, a, b):
    box = inbox(b)
    add_noting_job(a)
    fill(a, 4)
    add_noting_job(a, then=f"echo new >> {fleet.trace}", params={"N": {"choices": ["2"]}})
    assert "has dropped start 2: parameter N: '1' is not one of: 2" in tick(a).warnings
    assert fleet.ran() == ["0", "2", "new"]
    tick(b)
    assert sorted((event["name"], event["starts"]) for event in box.events("start_dropped")) == [
        ("deploy", [2]),
        ("deploy", [4]),
    ]
    assert [(entry["severity"], entry["kind"]) for entry in health(b)] == [
        ("problem", "start_dropped"),
        ("note", "start_dropped"),
    ]
    queue(a, "2")
    assert problems(b) == []


@pytest.mark.parametrize(
    ("change", "why"),
    [({"each_machine": "web"}, "by itself"), ({"step": {"for_each": {"machines": "web"}}}, "no machine has the label")],
)
def test_other_causes_of_a_drop(fleet, solo, change, why):
    add_noting_job(solo)
    fill(solo, 2)
    add_noting_job(solo, **change)
    assert why in tick(solo).warnings and fleet.ran() == ["0"] and waiting(solo) == []


@pytest.mark.parametrize("other_machine_ticks", [True, False])
def test_a_machine_without_the_board_leaves_a_start_to_the_others_for_a_while(
    fleet, a, b, monkeypatch, other_machine_ticks
):
    make_board(fleet.solo("b/board"))
    add_job(a, {"id": "card", "for_each": {"cards": ["./board"]}, "runs_on": "elsewhere"}, name="deploy")
    call(a, "pause", "--name", "deploy")
    call(a, "job", "start", "deploy", "--queue")
    call(a, "resume", "--name", "deploy")
    assert "start 1 cannot begin on this machine" in tick(a).warnings and waiting(fleet.remote) == [None]
    if other_machine_ticks:
        assert "began start 1" in tick(b).text
    else:
        let_time_pass(monkeypatch, days=1)
        assert "has dropped start 1" in tick(a).warnings
    assert waiting(fleet.remote) == []


@pytest.mark.parametrize("job_is", ["removed", "damaged and removed", "deleted by hand"])
def test_a_job_that_goes_drops_its_starts_aloud(fleet, solo, job_is):
    box = inbox(solo)
    add_noting_job(solo)
    fill(solo, 3)
    if job_is == "damaged and removed":
        solo.write(HUB + "jobs/deploy", "{")
    if job_is == "deleted by hand":
        solo.git("update-ref", "-d", HUB + "jobs/deploy")
    else:
        assert "drops 2 waiting starts" in call(solo, "job", "remove", "deploy").stderr
    tick(solo)
    add_noting_job(solo)
    tick(solo)
    assert [event["starts"] for event in box.events("start_dropped")] == [[2, 3]]
    assert fleet.ran() == ["0"] and problems(solo) == []


def test_storing_a_job_warns_of_the_starts_that_it_will_drop(fleet, solo):
    add_noting_job(solo)
    fill(solo, 3)
    (path := fleet.root / "new.yml").write_text("{name: deploy, command: x}")
    assert "no parameter 'N'. So it will drop start 2, 3" in call(solo, "job", "add", path, "--dry-run").stderr


def test_a_damaged_job_that_is_added_again_keeps_its_queue(fleet, solo):
    add_noting_job(solo)
    fill(solo, 3)
    solo.write(HUB + "jobs/deploy", "{")
    add_noting_job(solo)
    tick(solo)
    assert fleet.ran() == ["0", "1", "2"]


@pytest.mark.parametrize(("overlap", "order"), [("wait", ["0", "1", "deploy", "late"]), ("skip", ["0", "1", "late"])])
def test_a_due_time_and_the_queue(fleet, solo, monkeypatch, overlap, order):
    clock = Clock(monkeypatch)
    add_noting_job(solo, schedule="@hourly", overlap=overlap, step={"runs_on": "web"})
    fill(solo, 2)
    clock.set(NOON + 1)
    tick(solo)
    queue(solo, "late")
    solo.configure(labels=["web"])
    tick(solo)
    assert fleet.ran() == order


def test_a_queue_that_nobody_serves_is_a_problem_and_one_that_moves_is_not(solo, monkeypatch):
    clock = Clock(monkeypatch)
    add_noting_job(solo)
    fill(solo, 3)
    clock.set(NOON + HOUR)
    call(solo, "skip", "work", "--name", "deploy")
    assert problems(solo) == []
    clock.set(NOON + 2 * HOUR)
    (found,) = problems(solo)
    assert (
        found["kind"] == "job_blocked" and "cannot begin start 2, and 1 more wait: no machine has" in found["message"]
    )
    tick(solo)
    assert problems(solo) == []


def test_a_lost_step_holds_the_queue_and_is_told(fleet, solo):
    add_noting_job(solo)
    fill(solo, 2)
    lost, store = {"state": "failed", "attempts": 1, "claim": {"token": "t", "host": "gone"}}, solo.store("deploy")
    with store.git:
        store.update_step("work", lambda step: {**step, **lost, "result": {"lost": True, "silent": True}})
    tick(solo)
    assert not fleet.ran() and any("cannot begin start 2" in entry["message"] for entry in problems(solo))
    call(solo, "skip", "work", "--name", "deploy")
    tick(solo)
    assert fleet.ran() == ["1"]


def test_a_job_whose_ref_is_refused_holds_up_no_other_and_is_told(fleet, a):
    for name in ("deploy", "other"):
        add_noting_job(a, name)
        queue(a, f"{name}-1", name=name), queue(a, f"{name}-2", name=name)
    hook = fleet.remote.hook("update", 'case "$1" in */jobs/deploy) echo no >&2; exit 1;; esac')
    tick(a)
    assert sorted(fleet.ran()) == ["deploy-1", "other-1", "other-2"] and fleet.remote.states("deploy") != {
        "work": "running"
    }
    assert [entry["name"] for entry in problems(a) if "cannot begin start 2" in entry["message"]] == ["deploy"]
    hook.unlink()
    tick(a)
    assert fleet.ran()[-1] == "deploy-2" and problems(a) == []


def test_a_start_whose_reply_is_lost_is_queued_once_even_if_another_follows_it(fleet, a, b):
    add_noting_job(a)
    queue(a, "first")
    wire = Wire(a)
    wire.hang_reply()
    process = a.start("job", "start", "deploy", "--queue", "-p", "N=mine", "--json")
    wait_for(lambda: wire.holding)
    queue(b, "theirs")
    wire.mend()
    assert json.loads(finish(process).stdout)["start"] == 2 and waiting(fleet.remote) == ["mine", "theirs"]


@pytest.mark.parametrize("is_paused", [False, True])
def test_a_push_that_is_repeated_after_it_has_landed_queues_nothing(solo, is_paused):
    add_noting_job(solo)
    call(solo, "pause" if is_paused else "resume", "--name", "deploy")
    with Git(solo.path) as git:
        (hub := Hub(git)).pull()
        first, again = (queued_starts.enqueue(hub, "deploy", Start(token="same"), find_nothing) for _ in range(2))
    assert first == again and len(waiting(solo)) == is_paused


@pytest.mark.parametrize(("value", "code", "state"), [("works", 0, "done"), ("fails", 3, "failed")])
@pytest.mark.parametrize("keep", [1, 100])
def test_wait_follows_its_own_start(fleet, a, b, value, code, state, keep):
    add_noting_job(a, then='[ "$N" != fails ]', keep=keep)
    call(a, "pause", "--name", "deploy")
    process = b.start("job", "start", "deploy", "--queue", "--wait", "--json", "-p", f"N={value}")
    wait_for(lambda: waiting(fleet.remote))
    for _ in range(3):
        queue(a, "fails" if value == "works" else "works")
    process.send_signal(signal.SIGSTOP)  # It sleeps through its own chain, and the three after it.
    call(a, "resume", "--name", "deploy")
    tick(a)
    process.send_signal(signal.SIGCONT)
    told = json.loads(finish(process, code).stdout)
    assert (told["start"], told["state"]) == (1, state) and ("steps" in told) == (keep == 100)


@pytest.mark.parametrize(("value", "code", "state"), [("works", 0, "done"), ("fails", 3, "failed")])
def test_wait_has_the_result_of_a_chain_that_leaves_the_history_while_it_follows_that(fleet, a, b, value, code, state):
    add_noting_job(a, then='[ "$N" != fails ]', keep=1)
    meter = Meter(b)
    process = b.start("job", "start", "deploy", "--queue", "--wait", "--json", "-p", f"N={value}")
    wait_for(lambda: meter.pushes("jobs/deploy") and fleet.remote.states("deploy"))
    fetches = len(meter.fetches())
    wait_for(lambda: len(meter.fetches()) > fetches + 1)  # Now it follows its chain.
    process.send_signal(signal.SIGSTOP)
    fill(a, 3)
    tick(a)
    process.send_signal(signal.SIGCONT)
    told = json.loads(finish(process, code).stdout)
    assert (told["start"], told["state"]) == (1, state)


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("job start deploy --queue --key main", "replaced by start 2"),
        ("job unqueue deploy", "unqueued by"),
        ("job remove deploy", "the job was removed"),
    ],
)
def test_wait_exits_3_for_a_start_that_will_not_begin(fleet, a, b, command, why):
    add_noting_job(a)
    call(a, "pause", "--name", "deploy")
    process = b.start("job", "start", "deploy", "--queue", "--key", "main", "--wait", "--json")
    wait_for(lambda: waiting(fleet.remote))
    call(a, *command.split())
    done = finish(process, 3)
    assert why in done.stderr and json.loads(done.stdout)["state"] == "dropped"


def test_a_signed_job_keeps_its_bounds_when_it_is_queued_and_when_it_begins(fleet, solo):
    solo.configure(trust={"allowed_signers": str(sign_with_new_key(fleet, solo))})
    bounded = {"N": {"default": "0", "pattern": "[0-9]"}, "FREE": "plain"}
    add_noting_job(solo, params=bounded, options=["--sign"])
    fill(solo, 3)
    for value, why in (("N=x", "does not match"), ("FREE=evil", "no `choices` or `pattern` bounds it")):
        assert why in call(solo, "job", "start", "deploy", "--queue", "-p", value, code=1).stderr
    solo.edit(HUB + "jobs/deploy", '{"N":"1"}', '{"N":"1","FREE":"forged"}')
    assert "has dropped start 2: the value of its parameter FREE is not signed" in tick(solo).warnings
    assert fleet.ran() == ["0", "2"]


def test_a_machine_with_trust_begins_no_unsigned_start_and_drops_it_if_nobody_else_does(fleet, solo, monkeypatch):
    solo.configure(trust={"allowed_signers": str(sign_with_new_key(fleet, solo))})
    add_job(solo, shell("work"), name="deploy")
    call(solo, "pause", "--name", "deploy")
    call(solo, "job", "start", "deploy", "--queue")
    call(solo, "resume", "--name", "deploy")
    tick(solo)
    assert waiting(solo) == [None]
    let_time_pass(monkeypatch, days=1)
    assert "has dropped start 1: it is not signed" in tick(solo).warnings and solo.states("deploy") == {}


def test_forgetting_a_name_keeps_the_waiting_starts_and_no_trace_of_the_others(solo):
    add_noting_job(solo)
    fill(solo, 3)
    call(solo, "job", "unqueue", "deploy", "2")
    call(solo, "clear", "--name", "deploy", "--forget")
    assert waiting(solo) == ["2"] and "past" not in json.loads(solo.read(HUB + "jobs/deploy"))["queue"]


def test_a_queue_that_a_restore_has_put_back_is_a_rewind_however_busy_it_has_been_since(fleet, a, b):
    add_noting_job(a)
    call(a, "pause", "--name", "deploy")
    fill(a, 2)
    backup = fleet.remote.refs()
    call(a, "job", "unqueue", "deploy", "1")
    queue(a, "only-ours")
    fleet.remote.restore(backup)
    for value in ("x", "y", "z"):
        queue(b, value)
    assert "has forgotten what became of its queued starts" in call(a, "sync", code=1).stderr
    call(a, "sync", "--restore")
    call(b, "resume", "--name", "deploy")
    tick(b)
    assert fleet.ran() == ["1", "only-ours", "x", "y", "z"] and tick(a).warnings == ""


def test_a_restore_deploys_no_older_start_after_a_newer_one_and_tells_of_the_chain_that_is_erased(fleet, a, b):
    box = inbox(a)
    add_noting_job(a)
    backup = fleet.remote.refs()
    erased = queue(a, "erased")["chain"]
    queue(a, "older", "--key", "main"), queue(a, "other", "--key", "test")
    fleet.remote.restore(backup)
    queue(b, "newer", "--key", "main")
    assert f"its chain {erased}" in call(a, "sync", "--restore").stderr
    tick(a)
    assert fleet.ran() == ["newer", "other"] and tick(b).warnings == ""
    assert [event["starts"] for event in box.events("start_dropped")] == [[1]]


def test_a_restore_that_brings_a_starts_chain_back_tells_of_no_loss(fleet, a, b):
    box = inbox(a)
    add_noting_job(a)
    call(a, "pause", "--name", "deploy")
    backup = fleet.remote.refs()
    call(a, "resume", "--name", "deploy")
    queue(a, "ours")
    fleet.remote.restore(backup)
    queue(b, "theirs")
    call(a, "sync", "--restore")
    tick(a)
    assert fleet.ran() == ["ours", "theirs"] and box.events("start_dropped") == []


def test_a_worker_that_seldom_polls_keeps_looking_while_the_next_start_will_be_for_it(fleet, a, b):
    add_job(a, fleet.traced("first", runs_on="a"), fleet.traced("last", needs="first", runs_on="b"), name="deploy")
    for _ in range(2):
        call(a, "job", "start", "deploy", "--queue")
    start_worker(a)
    wait_for(lambda: fleet.remote.states("deploy").get("first") == "done")
    b.configure(machine="b")
    tick(b)
    wait_for(lambda: fleet.ran()[:3] == ["first", "last", "first"])
