"""What a fault run leaves outside the product: the commands' trace, the pushes that the remote took, and the alerts."""

import collections
import itertools
import json
import math
import re
import subprocess
from dataclasses import dataclass, field
from datetime import datetime

import yaml

from tests.faults.plans import JOB_STEP, SERVED_STEP
from tests.faults.queue_history import QueueHistory
from tests.faults.uptime import Bounds, Uptime
from tests.faults.waits import waits
from tests.support.fleet import HUB

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_RUN_LOG = re.compile(r"refs/karr-foundation/log/(?!archived$)")
_END_OF_PUSH = ("0", "0", "")
_ALARM = re.compile(r"the remote has (gone back in time|lost the whole hub).*")


@dataclass
class Attempt:
    """`first` and `last` are line numbers in the trace, which all machines append to."""

    step: str
    token: str
    number: int
    tick: int
    first: int
    last: int
    began: float = 0
    ended: float = 0
    """When its first and its last line were seen."""
    code: int | None = None
    has_committed: bool = False
    is_forged: bool = False


@dataclass
class TickRecord:
    pid: int
    machine: str = ""
    is_worker: bool = False
    is_in_a_copy: bool = False
    worked: bool = False
    terminated: bool = False
    killed: bool = False
    had_full_disk: bool = False
    code: int | None = None
    said: str = ""
    lines: list = field(default_factory=list)
    """The (time, text) of each line that it has printed."""


@dataclass
class Sent:
    """One `job start --queue`. It has a `number` if it was acknowledged."""

    mark: str
    began: float
    ended: float = math.inf
    number: int | None = None
    killed: bool = False
    code: int | None = None
    said: str = ""


def _lists():
    return field(default_factory=lambda: collections.defaultdict(list))


@dataclass
class Evidence:
    """A step goes by its id, which is unique across chains; a job's step by CHAIN:ID."""

    plans: dict = field(default_factory=dict)
    ticks: list = field(default_factory=list)
    attempts: dict = _lists()
    retried: dict = _lists()
    """For each step, the lines at which an operator set out to retry or change it."""
    answers: list = field(default_factory=list)
    """The (line, step, answer) of each answer that an operator set out to give."""
    replaced: set = field(default_factory=set)
    """The steps that were replaced while they may have been running."""
    changes: list = field(default_factory=list)
    """Each (before, after) of a step that the remote accepted; None where there was no step."""
    versions: dict = _lists()
    """Each version of each step that the remote accepted."""
    logged: set = field(default_factory=set)
    """The (pid, id) of every outcome in a run log, other than that a step was lost."""
    scheduled: dict = field(default_factory=lambda: collections.defaultdict(set))
    """The chains that were started for each (job, time)."""
    superseded: set = field(default_factory=set)
    """The chains whose name another chain has taken over."""
    folded: set = field(default_factory=set)
    alerts: list = field(default_factory=list)
    """The events, each with the machine that is its `teller` and the time when it was `heard`."""
    delivered: set = field(default_factory=set)
    """The files on the cards' branches and on `main`. An agent names its file after its step."""
    landed: set = field(default_factory=set)
    """The files on `main`."""
    accepted: set = field(default_factory=set)
    """The cards of which `accept` has said that they have landed, or that the board shows as done."""
    sources: dict = field(default_factory=dict)
    """The commit that each chain with a source names."""
    script_versions: dict = field(default_factory=dict)
    """The version of the script in each commit."""
    script_runs: dict = field(default_factory=dict)
    """The version that the script has noted for each attempt's token."""
    audit: list = field(default_factory=list)
    """The details of the audit's entries, as a new clone shows them at the end."""
    uptime: Uptime = field(default_factory=lambda: Uptime(Bounds(lease=4, slack=20)))
    times: dict = field(default_factory=dict)
    """The range of each job's scheduled times."""
    own_times: range = range(0)
    """The times of the own job, from when all workers had heard of it."""
    own_starts: list = field(default_factory=list)
    """The (time seen, machine, scheduled time or mark of a request) of each run of the own job."""
    watched_until: float = 0
    """When the jobs were removed, and the workers began to be stopped."""
    waits: list = field(default_factory=list)
    alarms: list = field(default_factory=list)
    """The (time, source, text) of each rewind alarm."""
    erased: set = field(default_factory=set)
    """The chains whose history was deleted. A machine that had not seen them end cannot tell of them."""
    logs: dict = field(default_factory=dict)
    """The content of each shared log that the remote's refs hold at the end, by its id."""
    sent: list = field(default_factory=list)
    unqueued: dict = field(default_factory=dict)
    """For the (job, number) of each start that somebody set out to unqueue, whether that was acknowledged."""
    marks: list = field(default_factory=list)
    """The (chain, mark) that the first command of each queued start has noted, in order."""
    queues: QueueHistory = field(default_factory=lambda: QueueHistory(key_of))

    def plan_of(self, step):
        """A job's step needs those of its own chain."""
        chain, colon, id = step.rpartition(":")
        return self.plans[id] | {"needs": [chain + colon + need for need in self.plans[id]["needs"]]}

    def read_trace(self, lines):
        """`lines` has the time and the text of each line."""
        by_token = {}
        for line, (at, text) in enumerate(lines):
            word, subject, *rest = text.split()
            if word == "retry":
                self.retried[subject].append(line)
            elif word in ("yes", "no"):
                self.answers.append((line, subject, word))
            elif word == "start":
                step, number, tick = rest
                by_token[subject] = Attempt(step, subject, int(number), int(tick), line, line, at, at)
                self.attempts[step].append(by_token[subject])
            else:
                by_token[subject].last, by_token[subject].ended = line, at
                by_token[subject].code = int(rest[0]) if word == "end" else None
                by_token[subject].has_committed |= word == "committed"
                by_token[subject].is_forged |= word == "forged"
        for attempts in self.attempts.values():
            attempts.sort(key=lambda attempt: attempt.number)

    def read_own_trace(self, lines):
        for at, text in lines:
            machine, cause = text.split()
            self.own_starts.append((at, machine, seconds_of(cause) if cause[0].isdigit() else cause))

    def read_history(self, remote, text):
        """`text` is what the remote's post-receive hook was given, with an empty line after each push."""
        lines = (line for line in text.splitlines() if not re.search("refs/karr-extra/(audit|own|output)/", line))
        pushes = [[line.split() for line in push] for is_push, push in itertools.groupby(lines, bool) if is_push]
        updates = [update for push in pushes for update in (*push, _END_OF_PUSH)]
        payloads = _payloads(remote, {oid for update in updates for oid in update[:2] if oid.strip("0")}, "data")
        archives = _payloads(remote, {new for _, new, ref in updates if ref.endswith("/new")}, "steps-0")
        steps, runs = {}, collections.defaultdict(set)
        for old, new, ref in updates:
            if not ref:
                self.queues.end_push()
            elif ref.startswith(f"{HUB}jobs/") and new in payloads:
                self.queues.take_job(json.loads(payloads[new]))
            elif "/step/" in ref:
                for oid in (oid for oid in {old, new} - steps.keys() if oid.strip("0")):
                    steps[oid] = _keyed(yaml.load(payloads[oid], _LOADER))
                self.add_change(steps.get(old), steps.get(new))
            elif ref.endswith("/new"):  # A last result may go straight into the history, in the push that folds.
                for step in map(json.loads, archives[new].splitlines()):
                    self.add_change(None, _keyed(step))
            elif _RUN_LOG.match(ref) and new in payloads:
                runs[ref.partition("+")[0]].update(payloads[new].splitlines())
            elif ref.endswith("/meta") and new in payloads:
                earlier, header = (yaml.load(payloads.get(oid, "{}"), _LOADER) for oid in (old, new))
                self.queues.take_header(earlier, header)
                if earlier.get("id") not in (None, header.get("id")):
                    self.superseded.add(earlier["id"])
                if "scheduled" in header:
                    self.scheduled[ref.split("/")[-2], seconds_of(header["scheduled"])].add(header["id"])
                if "source" in header:
                    self.sources[header["id"]] = header["source"]["commit"]
                if "folded" in header:
                    self.folded.add(header["id"])
        for lines in runs.values():
            entries = [json.loads(line) for line in lines]
            pid = next((entry.get("pid") for entry in entries if entry["event"] == "start"), None)
            ends = (e for e in entries if "step" in e and e.get("state") != "running")
            self.logged |= {(pid, e["step"]) for e in ends if not e.get("detail", "").startswith("lost:")}

    def add_change(self, before, after):
        self.changes.append((before if before and after and before["id"] == after["id"] else None, after))
        if after:
            self.versions[after["id"]].append(after)
        if after and ("job" in after or SERVED_STEP in after["id"]):
            self.queues.take_step(after)

    def read_samples(self, remote, samples):
        refs = {oid: ref for _, changes in samples for ref, oid in changes.items() if oid}
        documents = {oid: yaml.load(text, _LOADER) for oid, text in _payloads(remote, refs, "data").items()}
        documents |= {oid: _keyed(documents[oid]) for oid, ref in refs.items() if "/step/" in ref}
        self.waits = list(waits(samples, documents, self.plan_of))

    def read_alarms(self, by_operator):
        """Find the rewind alarms in all that the machines, and the operator's commands, have printed."""
        sources = ((f"tick {number} on {tick.machine}", tick.lines) for number, tick in enumerate(self.ticks))
        for source, lines in itertools.chain(sources, [("the operator's clone", by_operator)]):
            self.alarms += [(at, source, found[0][:200]) for at, text in lines if (found := _ALARM.search(text))]

    def read_logs(self, remote):
        listed = remote.git(
            "rev-list", "--objects", "--filter=object:type=blob", "--glob=refs/karr-extra/output/*/[0-9]*"
        )
        self.logs = {
            line.split()[0]: remote.git("cat-file", "blob", line.split()[0])
            for line in listed.splitlines()
            if " " in line
        }

    def read_branches(self, app):
        for branch in app.refs("refs/heads/"):
            self.delivered.update(app.git("ls-tree", "--name-only", branch).split())
        self.landed.update(app.git("ls-tree", "--name-only", "main").split())
        cards = (
            ref for ref in app.refs("refs/karr/tasks/") if re.search("^status: done$", app.read(ref), re.MULTILINE)
        )
        self.accepted.update(int(ref.split("/")[3]) for ref in cards)


def alerts_in(inboxes):
    """Return the events, given the (time, text) of each machine's lines."""
    return [json.loads(text) | {"teller": name, "heard": at} for name, lines in inboxes.items() for at, text in lines]


def key_of(chain, id):
    return f"{chain}:{id}" if id.startswith(JOB_STEP) else id


def seconds_of(stamp):
    return int(datetime.strptime(stamp, "%Y-%m-%dT%H:%M:%S%z").timestamp())


def is_lost(step):
    return step.get("state") != "running" and "lost" in step.get("result", {})


def _keyed(step):
    return step | {"id": key_of(step["chain"], step["id"])}


def _payloads(remote, oids, file):
    oids = list(oids)
    request = "".join(f"{oid}:{file}\n" for oid in oids).encode()
    reply = subprocess.run(["git", "cat-file", "--batch"], cwd=remote, input=request, capture_output=True).stdout
    payloads, position = {}, 0
    for oid in oids:
        start = reply.index(b"\n", position) + 1
        size = int(reply[position:start].split()[2])
        payloads[oid], position = reply[start : start + size].decode(), start + size + 1
    return payloads
