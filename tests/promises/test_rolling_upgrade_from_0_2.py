"""Three workers of release 0.2 are upgraded one at a time, in the middle of a chain and while jobs fall due."""

import contextlib
import functools
import shlex

from karr_foundation import __version__
from karr_foundation.model.stamps import seconds
from tests.promises.running_workers import wait_while_alive, working
from tests.promises.schedules import DAY, daily_ten_minutes_ago
from tests.promises.sessions import write_documents
from tests.support.clocks import shift_clocks
from tests.support.fleet import shell, wait_for
from tests.support.released import copy_of_the_current_source, pip_install
from tests.support.workers import record_of

NAMES = ("first", "second", "third")
PERIOD = 3


def steps_across(fleet):
    """Each worker holds a step, on whose output a step on the next worker decides. So each result changes hands."""
    for name, neighbour in zip(NAMES, (*NAMES[1:], NAMES[0]), strict=True):
        gate = shlex.quote(str(fleet.root / f"go-{name}"))
        hold = f'until [ -e {gate} ]; do sleep 0.2; done; echo word=yes >>"$KARR_OUTPUT"'
        yield fleet.traced(name, hold, runs_on=name)
        for word in ("yes", "no"):
            condition = {"if": f"KARR_IN_{name.upper()}_WORD == {word}"}
            yield fleet.traced(f"{name}-{word}", needs=name, runs_on=neighbour, **condition)
    note = f"echo everywhere-$KARR_ITEM >>{shlex.quote(str(fleet.trace))}"
    yield shell("everywhere", note, for_each={"machines": "pool"}, needs=[f"{name}-yes" for name in NAMES])


def is_idle(operator, name):
    return not next(row for row in operator.json("machine", "list") if row["name"] == name)["running"]


def add_a_job_that_is_due(operator, name):
    """Only the machine of that name can run it."""
    step = operator.fleet.traced(f"due-{name}", runs_on=name)
    write_documents(operator, {"due": {"name": f"due-{name}", "schedule": daily_ten_minutes_ago(), "steps": [step]}})
    shift_clocks(operator, wall=-DAY)
    operator.run("job", "add", "../due.json")
    shift_clocks(operator)


def test_nothing_is_repeated_lost_or_skipped(released_0_2, fleet, a):
    operator, source = released_0_2.on(a), copy_of_the_current_source(fleet.root / "source")
    installs = {name: released_0_2.copied_to(fleet.root / f"venv-{name}") for name in NAMES}
    beats = fleet.root / "beats"
    often = {"name": "often", "schedule": f"*/{PERIOD} * * * * *", "keep": 1000}
    write_documents(a, {"chain": list(steps_across(fleet))})
    write_documents(a, {"often": often | {"steps": [shell("beat", f"echo $KARR_CHAIN >>{beats}")]}})
    beats.touch()

    machines = {name: install.on(fleet.clone(name)) for name, install in installs.items()}
    with contextlib.ExitStack() as stack:
        lives = {name: stack.enter_context(contextlib.ExitStack()) for name in NAMES}
        for name, machine in machines.items():
            machine.configure(machine=name, labels=["pool"], poll=0.5, concurrent=3)
            lives[name].enter_context(working(machine, name))
        operator.run("plan", "../chain.json")
        operator.run("job", "add", "../often.json")

        for name, machine in machines.items():  # These are the steps of docs/upgrading.md.
            wait_for(lambda name=name: name in fleet.ran())
            operator.run("machine", "pause", name)
            (fleet.root / f"go-{name}").touch()
            wait_for(functools.partial(is_idle, operator, name))
            lives[name].close()
            add_a_job_that_is_due(operator, name)
            assert record_of(fleet, name)["version"] == "0.2.0"
            pip_install(installs[name].venv, source, "--force-reinstall")
            worker = lives[name].enter_context(working(machine, name))
            machine.run("machine", "resume", name)
            assert record_of(fleet, name)["version"] == __version__
            count = len(beats.read_text().split())
            wait_while_alive(worker, lambda count=count: len(beats.read_text().split()) > count)
            wait_while_alive(worker, lambda name=name: {f"{name}-yes", f"due-{name}"} <= set(fleet.ran()))
        a.run("wait")
        a.run("pause", "--name", "often")
        passed_over = a.json("job", "show", "often")["passed_over"]
        a.run("job", "remove", "often")
        a.run("resume", "--name", "often")
        for name in ("often", *(f"due-{name}" for name in NAMES)):
            a.run("wait", "--name", name)

    once = [word for name in NAMES for word in (name, f"{name}-yes", f"due-{name}", f"everywhere-{name}")]
    assert sorted(fleet.ran()) == sorted(once)
    assert {step["attempts"] for step in a.steps().values() if "attempts" in step} == {1}
    for name in NAMES:
        assert [row["state"] for row in a.json("history", "--name", f"due-{name}")] == ["done"]

    runs = a.json("history", "--name", "often")
    assert sorted(beats.read_text().split()) == sorted(run["chain"] for run in runs if run["state"] == "done")
    assert {run["state"] for run in runs} == {"done"}
    started = [seconds(run["scheduled"]) for run in runs]
    told = [time for row in passed_over for time in range(seconds(row["first"]), seconds(row["last"]) + 1, PERIOD)]
    assert sorted(started + told) == list(range(min(started + told), max(started + told) + 1, PERIOD))
