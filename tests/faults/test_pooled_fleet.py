"""Workers and four chains share a pool, with kills and outages. A file outside git shows any overlap.

The suite has 4 workers and 5 steps a chain. For more, set TEST_POOL_MACHINES=8 TEST_POOL_STEPS=10, and add `-s`.
"""

import itertools
import os
import signal

from tests.support.command_line import call_json
from tests.support.fleet import shell, wait_for
from tests.support.wire import Wire
from tests.support.workers import start_worker

MACHINES = int(os.environ.get("TEST_POOL_MACHINES", "4"))
STEPS = int(os.environ.get("TEST_POOL_STEPS", "5"))
CHAINS = ("one", "two", "three", "four")
FAULTS = ("kill", "none", "outage", "lost_reply")


def test_no_two_steps_of_a_pool_overlap(fleet):
    """Each step takes a lock that all its processes keep, and waits until the test has chosen its fault."""
    root, machines = fleet.root, [fleet.clone(f"m{number}") for number in range(MACHINES)]
    wires = [Wire(machine) for machine in machines]
    command = (
        f"exec 9>>{root}/lock; flock -n 9 || echo $ID >>{root}/overlaps; echo $ID:$MACHINE >>{fleet.trace}; "
        f"i=0; until [ -e {root}/$ID.go ] || [ $((i+=1)) -gt 2400 ]; do sleep 0.05; done"
    )
    turns = itertools.cycle(machine.path.name for machine in machines)  # Or the last holder would take every place.
    for name in CHAINS:
        machines[0].plan(
            *(shell(f"s{n}", command, pool="db", runs_on=next(turns), env={"ID": f"{name}{n}"}) for n in range(STEPS)),
            name=name,
        )
    for number, machine in enumerate(machines):
        machine.env["MACHINE"] = str(number)
    workers = [start_worker(machine, "--jobs", 2, poll=0.5) for machine in machines]
    total, kills = len(CHAINS) * STEPS, 0

    def has_been_refused(wire, worker, before):
        worker.send_signal(signal.SIGUSR1)
        return wire.refused_fetches > before + 1

    for turn, fault in zip(range(total), itertools.cycle(FAULTS)):
        id, _, holder = wait_for(lambda turn=turn: fleet.ran()[turn:])[0].partition(":")
        number = int(holder)
        wire, worker = wires[number], workers[number]
        if fault == "kill":  # The command outlives its worker, until the next one there ends it.
            worker.kill()
            worker.wait()
            workers[number], kills = machines[number].start("work", "--jobs", 2), kills + 1
            continue
        if fault == "outage":
            wire.cut()
        elif fault == "lost_reply":
            wire.lose_reply()
        (root / f"{id}.go").touch()
        if fault == "outage":
            before = wire.refused_fetches
            wait_for(lambda wire=wire, worker=worker, before=before: has_been_refused(wire, worker, before))
            wire.reconnect()
            worker.send_signal(signal.SIGUSR1)

    reader = fleet.clone("reader")
    wait_for(lambda: call_json(reader, "pool", "list") == [{"name": "db", "holders": []}])
    states = [state for name in CHAINS for state in fleet.remote.states(name).values()]
    used = {line.partition(":")[2] for line in fleet.ran()}
    print(f"{total} steps on {len(used)} of {MACHINES} machines; {kills} kills; {states.count('done')} done")
    assert not (root / "overlaps").exists()
    assert len(used) == MACHINES
    assert len({line.partition(":")[0] for line in fleet.ran()}) == len(fleet.ran()) == total
    assert (states.count("done"), states.count("failed")) == (total - kills, kills)
