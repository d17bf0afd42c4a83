"""Jobs that note each of their runs outside git, and their queues."""

import json

from tests.support.command_line import call_json
from tests.support.fleet import HUB, shell
from tests.support.jobs import add_job


def add_noting_job(machine, name="deploy", then="", *, step=None, **header):
    """Store a job whose one step, `work`, adds the value of its parameter N to the fleet's trace."""
    work = shell("work", f'echo "$N" >> {machine.fleet.trace}; {then}', **step or {})
    return add_job(machine, work, name=name, **{"params": {"N": name}, **header})


def queue(machine, value, *options, name="deploy", code=0):
    """Queue a start with that value of N, and return what the command printed with --json."""
    return call_json(machine, "job", "start", name, "--queue", "-p", f"N={value}", *options, code=code)


def waiting(repository, name="deploy"):
    """The value of N in each waiting start, read with plain git."""
    stored = json.loads(repository.read(f"{HUB}jobs/{name}")).get("queue", {})
    return [start.get("params", {}).get("N") for start in stored.get("waiting", ())]


def calling(job="deploy", id="sub", **fields):
    """A step that calls a job, as a plan holds it."""
    return {"id": id, "job": job, **fields}
