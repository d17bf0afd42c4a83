"""Jobs that each machine runs by itself: their documents, their traces, and how a clone sees them."""

import json
import shlex

from tests.support.command_line import call, call_json
from tests.support.fleet import finish, wait_for
from tests.support.workers import record_of, start_worker

EACH_SECOND = "* * * * * *"
NAME = "rotate"


def noting(fleet, word="${KARR_SCHEDULED:-asked}"):
    """Shell text that notes a word, by default the scheduled time, in a file that is named after the clone."""
    return f'echo "{word}" >>{shlex.quote(str(fleet.root))}/"${{KARR_HUB##*/}}.runs"'


def runs_of(machine):
    path = machine.path.with_suffix(".runs")
    return path.read_text().split() if path.exists() else []


def run_again(machine, times=1):
    """Wait until the machine has made that many further runs."""
    before = len(runs_of(machine))
    wait_for(lambda: len(runs_of(machine)) >= before + times)


def add_own_job(machine, *options, code=0, **keys):
    """Store a job for the label `web`, and return the finished command. By default it only notes its runs."""
    work = {} if keys.keys() & {"steps", "command"} else {"command": noting(machine.fleet)}
    document = {key: value for key, value in {"name": NAME, "each_machine": "web", **work, **keys}.items() if value}
    (path := machine.fleet.root / "own.json").write_text(json.dumps(document))
    return call(machine, "job", "add", path, *options, code=code)


def web_worker(machine, /, *options, **settings):
    """A worker with the label `web` that hears of changes quickly."""
    return start_worker(machine, *options, **{"labels": ["web"], "poll": 0.3, **settings})


def stop(worker):
    worker.terminate()
    return finish(worker, None)


def summary_of(machine, name=NAME):
    """What the machine's record on the remote says of one job, or nothing."""
    return record_of(machine.fleet, machine.path.name).get("own_jobs", {}).get(name, {})


def has_ended(machine, state, name=NAME):
    """Wait until the machine has published a last run in that state, and return the run."""
    wait_for(lambda: summary_of(machine, name).get("last", {}).get("state") == state)
    return summary_of(machine, name)["last"]


def rows(reader, name=NAME):
    """The machines of `status --json`, by name."""
    return {row["machine"]: row for row in call_json(reader, "status", "--name", name)["machines"]}


def start_and_wait(reader, *options, name=NAME, code=0):
    """Run `job start --wait`, and return the outcome on each machine."""
    return reader.json("job", "start", name, "--wait", *options, code=code)["outcomes"]
