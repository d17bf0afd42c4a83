"""What people hear: the events that `notify` gets, and the list that `health` prints."""

import json

from tests.support.command_line import call


class Inbox:
    """Collects one machine's events in a file. Give `command` as its `notify` setting."""

    def __init__(self, machine):
        self.path = machine.path.with_suffix(".events")
        self.path.touch()
        self.command = f"cat >> {self.path}"

    def events(self, kind=None):
        """The events of that kind so far; or with no kind, all but `chain_done`."""
        lines = self.path.read_text().splitlines(keepends=True)
        found = [json.loads(line) for line in lines if line.endswith("\n")]
        return [event for event in found if (event["event"] == kind if kind else event["event"] != "chain_done")]

    def kinds(self):
        return [event["event"] for event in self.events()]


def inbox(machine, **settings):
    """Configure the machine with these settings and a `notify` command, and return what that command fills."""
    box = Inbox(machine)
    machine.configure(**{"machine": machine.path.name, "notify": box.command, **settings})
    return box


def health(machine):
    """The entries of `health --json`, whose exit code must agree with them."""
    done = call(machine, "health", "--json", code=None)
    entries = json.loads(done.stdout)
    kinds = [entry["kind"] for entry in entries if entry["severity"] == "problem"]
    assert done.returncode == (1 if "hub_unreachable" in kinds else 3 if kinds else 0), done
    return entries


def problems(machine):
    return [entry for entry in health(machine) if entry["severity"] == "problem"]
