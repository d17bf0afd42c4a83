"""A running worker of release 0.2 restarts into the current code once pip has installed that over it."""

import signal

from karr_foundation import __version__
from tests.promises.running_workers import wait_while_alive, working
from tests.promises.schedules import DAY, daily_ten_minutes_ago
from tests.promises.sessions import play, write_documents
from tests.support.clocks import shift_clocks
from tests.support.released import copy_of_the_current_source, pip_install

# Steps inherit this variable, so they can tell which process has imported the marked code, whatever its version says.
MARK = '\n__import__("os").environ.setdefault("IMPORTED_BY", str(__import__("os").getpid()))\n'


def marked_copy_of_the_current_source(folder):
    with (copy_of_the_current_source(folder) / "karr_foundation/__init__.py").open("a") as file:
        file.write(MARK)
    return folder


def test_it_finishes_its_steps_and_then_runs_the_new_code_in_the_same_process(released_0_2, fleet, a, b, trust, held):
    install = released_0_2.copied_to(fleet.root / "venv")
    operator, machine = released_0_2.on(a), install.on(b)
    who = f'echo "${{IMPORTED_BY:-0.2}}" >>{fleet.trace}'
    steps = [
        held.step("during", who),
        fleet.traced("next", who, needs="during"),
        {"id": "approve", "needs": "next", "ask": "Go on?"},
        fleet.traced("after", who, needs="approve"),
    ]
    job = {"name": "nightly", "schedule": daily_ten_minutes_ago(), "steps": [fleet.traced("job", who)]}
    write_documents(a, {"chain": steps, "nightly": job})
    operator.run("plan", "../chain.json", "--sign")

    # With this poll the worker looks for a new version only when it is called, and so never at half an install.
    settings = {"machine": "b", "trust": trust, "concurrent": 1}
    machine.configure(**settings, poll="1h")
    with working(machine, "b") as worker:
        wait_while_alive(worker, held.pid_file.exists)
        pip_install(install.venv, marked_copy_of_the_current_source(fleet.root / "source"), "--force-reinstall")
        machine.configure(**settings, poll=0.5)
        held.release()
        worker.send_signal(signal.SIGUSR1)
        wait_while_alive(worker, lambda: "Restarting into" in (fleet.root / "b.out").read_text())

        shift_clocks(a, wall=-DAY)
        operator.run("job", "add", "../nightly.json", "--sign")
        shift_clocks(a)
        wait_while_alive(worker, lambda: "job" in fleet.ran())
        found = play(a, "0 answer 1 yes\n0 wait\n0 wait --name nightly\n0 machine list --json")

    new = str(worker.pid)
    assert fleet.ran() == ["during", "0.2", "next", "0.2", "job", new, "after", new]
    assert [(each["name"], each["version"], each["problems"]) for each in found["machine list --json"]] == [
        ("b", __version__, [])
    ]
