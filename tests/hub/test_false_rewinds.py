"""Sleep, torn fetches and refs that are changed by hand raise no alarm, and stop no clone for good."""

import shlex

import pytest

from karr_foundation.hub.layout import LAYOUT
from tests.support.command_line import call, call_json
from tests.support.fleet import HUB, script, shell, wait_for
from tests.support.hubs import program_on, set_step_fields
from tests.support.jobs import MINUTE, NOON, Clock, add_job
from tests.support.library import ask, tick
from tests.support.wire import Wire


def before_fetches(machine, commands):
    """Run shell text just before the machine's next fetches or listings. `commands` has it by their numbers, from 1."""
    count = machine.path.with_suffix(".fetches")
    count.write_text("")
    cases = "".join(f"{number}) {text};;\n" for number, text in commands.items())
    body = f'echo >>{count}\ncase $(($(wc -l <{count}))) in\n{cases}esac\nexec git upload-pack "$@"'
    machine.git("config", "remote.origin.uploadpack", script(machine.path.with_suffix(".upload"), body))


def putting_back(remote, refs):
    """Shell text that sets these refs of the remote."""
    return "; ".join(shlex.join(["git", "-C", str(remote.path), "update-ref", *pair]) for pair in refs.items())


@pytest.mark.parametrize("version", ["current", "0.2"])
def test_a_clone_may_sleep_while_a_claim_is_given_back_and_its_step_times_out(fleet, a, b, request, version):
    worker = a if version == "current" else request.getfixturevalue("released_0_2").on(a)
    a.configure(labels=["here"])
    a.plan(fleet.traced("x", runs_on="here", start_within=1), name="n")
    wire = Wire(a)
    wire.lose_reply(then_cut=True)
    worker.tick(code=None)
    assert [step["state"] for step in call_json(b, "status", "--name", "n")["steps"]] == ["running"]
    wire.mend()
    a.configure()
    wait_for(lambda: worker.tick(code=None) and fleet.remote.states("n") == {"x": "failed"})
    assert "claim" not in fleet.remote.steps("n")["x"]
    call(b, "sync")
    assert (b.states("n"), fleet.ran()) == ({"x": "failed"}, [])


@pytest.mark.parametrize("version", ["current", "0.2"])
@pytest.mark.parametrize("follows_another", [False, True])
def test_a_chain_may_come_and_be_folded_between_the_two_fetches_of_a_pull(
    fleet, a, b, request, version, follows_another
):
    program = a.program if version == "current" else request.getfixturevalue("released_0_2").program
    (path := fleet.root / "short.yml").write_text("name: n\nkeep: 5\nsteps: [{id: x, command: 'true'}]\n")
    a.plan(shell("x", runs_on="moon"), name="n" if follows_another else "other")
    before_fetches(b, {2: program_on(a, "run", path).replace(a.program, program)})
    call(b, "sync")
    assert "folded" in fleet.remote.document(HUB + "chains/n/meta") and b.refs(HUB + "history/n/")
    assert b.refs() != (good := fleet.remote.refs())
    assert call_json(b, "sync", "--restore")["evidence"] == []
    assert b.refs() == fleet.remote.refs() == good


def test_a_folded_chain_that_comes_back_is_noticed_by_a_clone_that_never_saw_its_header(fleet, a, b):
    a.plan(shell("old"), name="n", keep=5)
    tick(a)
    folded = fleet.remote.refs()
    a.plan(shell("new"), name="n")
    call(b, "sync")
    fleet.remote.restore(folded)
    assert "is back" in call(b, "sync", code=1).stderr


@pytest.fixture
def two_moments(fleet, a, b):
    """The remote's refs before and after a step has run. `b` has seen the later ones."""
    a.plan(fleet.traced("x"))
    earlier = fleet.remote.refs()
    tick(a)
    call(b, "sync")
    return earlier, fleet.remote.refs()


def test_evidence_that_a_second_pull_does_not_confirm_is_neither_told_nor_applied(fleet, b, two_moments):
    earlier, later = two_moments
    step, noted = HUB + "chain/step/x", fleet.root / "noted"
    noting = f"env -u GIT_DIR git -C {b.path} rev-parse {step} {LAYOUT.fetched}chain/step/x >{noted}; "
    before_fetches(b, {1: putting_back(fleet.remote, earlier), 2: noting + putting_back(fleet.remote, later)})
    assert tick(b).warnings == ""
    assert noted.read_text().split() == [later[step], earlier[step]]
    assert fleet.ran() == ["x"]


def test_unconfirmed_evidence_restores_nothing(fleet, a, b, two_moments):
    earlier, _ = two_moments
    call(a, "clear")
    cleared = fleet.remote.refs()
    deleting = "; ".join(f"git -C {fleet.remote.path} update-ref -d {ref}" for ref in earlier)
    before_fetches(b, {1: putting_back(fleet.remote, earlier), 2: deleting})
    assert call_json(b, "sync", "--restore")["restored"] == []
    assert b.refs() == fleet.remote.refs() == cleared


def test_the_alarm_ends_by_itself_when_the_evidence_goes(fleet, b, two_moments):
    earlier, later = two_moments
    fleet.remote.restore(earlier)
    assert "gone back in time" in call(b, "sync", code=1).stderr and b.refs() == later
    fleet.remote.restore(later)
    assert (tick(b).warnings, fleet.ran()) == ("", ["x"])


def test_a_program_may_set_a_steps_attempts_back(fleet, a, b, two_moments, stores):
    set_step_fields(stores(a), "x", state="pending", attempts=0)
    assert (tick(b).warnings, fleet.ran()) == ("", ["x", "x"])


def test_a_header_that_was_unreadable_for_a_while_is_no_chain_that_is_back(fleet, b, two_moments):
    fleet.remote.write(HUB + "chain/meta", "{")
    call(b, "sync")
    fleet.remote.restore(two_moments[1])
    call(b, "sync")
    assert b.refs() == two_moments[1]


def test_a_job_may_be_added_again_within_the_second_of_its_first_adding(a, b, monkeypatch):
    monkeypatch.setattr("time.time", lambda: NOON)
    for _ in range(2):
        add_job(a)
        call(b, "sync")
        call(a, "job", "remove", "report")
        call(b, "sync")
    assert a.refs() == b.refs()


def test_a_folded_job_goes_on_after_its_history_is_deleted(fleet, a, b, monkeypatch):
    clock = Clock(monkeypatch)
    add_job(a, fleet.traced("a"), name="a", schedule="* * * * *", keep=5)
    for minute, machine in enumerate([a, a, b, a]):
        clock.set(NOON + minute * MINUTE + 1)
        tick(machine)
        assert "folded" in fleet.remote.document(HUB + "chains/a/meta")
        delete(fleet.remote, HUB + "history/a/new")
    assert fleet.ran() == ["a"] * 4


def delete(remote, ref):
    remote.git("update-ref", "-d", ref)


def point_at_a_blob(remote, ref):
    remote.git("update-ref", ref, remote.git("hash-object", "-w", "--stdin", stdin="junk").strip())


def overwrite(remote, ref):
    remote.write(ref, "{junk")


@pytest.mark.parametrize("mishap", [delete, point_at_a_blob, overwrite])
@pytest.mark.parametrize(
    "prefix", ["history/a/new", "history/a/old", "log/ machines/ pools/ meta/ questions/ jobs/gone"]
)
def test_jobs_go_on_after_a_ref_is_changed_by_hand(fleet, a, b, monkeypatch, prefix, mishap):
    clock = Clock(monkeypatch)
    add_job(a, name="gone")
    a.plan(shell("x"))
    call(a, "clear")
    ask(a)
    fleet.remote.write(HUB + "machines/far", '{"name": "far"}')
    add_job(a, fleet.traced("a", "false", pool="p"), name="a", schedule="* * * * *", keep=1)
    add_job(a, fleet.traced("z"), name="z", schedule="* * * * *")
    for minute in range(5):
        if minute == 3:
            call(b, "sync")
            for refs in (fleet.remote.refs(HUB + each) for each in prefix.split()):
                assert refs
                for ref in refs:
                    mishap(fleet.remote, ref)
            if "pools/" in prefix and mishap is not delete:
                call(b, "pool", "free", "p", code=None)
        clock.set(NOON + minute * MINUTE + 1)
        tick(a)
    assert sorted(fleet.ran()) == ["a"] * 5 + ["z"] * 5
    call(b, "sync")
    assert a.refs() == b.refs() == fleet.remote.refs()
