"""Works out from the pushes that the remote took what became of each queued start, and of each step that called."""

import collections
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass
class Start:
    """One start, as its job's record and its chain's header have shown it."""

    job: str
    number: int
    mark: str | None = None
    key: str | None = None
    has_extra: bool = False
    """Whether it passes the parameter that its job sometimes lacks."""
    caller: str | None = None
    chains: set = field(default_factory=set)
    has_waited: bool = False
    is_dropped: bool = False

    def __str__(self):
        return f"start {self.number} of {self.job} ({self.mark})"


class Succession(NamedTuple):
    """A start's chain has taken the place of another start's."""

    earlier: Start
    later: Start
    standing: str
    """How the earlier chain stood then."""


class CallEnd(NamedTuple):
    """The version with which a calling step has ended."""

    step: dict
    start: Start | None
    """None if the step has ended without having been running."""
    standing: str | None
    """How the start's chain stood after that push, if it had one."""


class QueueHistory:
    """Is told of each push's documents, and then of its end, since a push is one moment."""

    def __init__(self, key_of):
        self.starts = {}
        """Each start, by its token."""
        self.successions, self.ends = [], []
        self.calls = collections.defaultdict(set)
        """The tokens of the starts that each step has waited for."""
        self._key_of, self._chains = key_of, collections.defaultdict(dict)
        self._seen, self._claims, self._replaced, self._ended = set(), set(), [], []

    def chains_called_by(self, step):
        return {chain for start in self.starts.values() if start.caller == step for chain in start.chains}

    def steps_of(self, chain):
        return list(self._chains[chain])

    def take_job(self, job):
        queue = job.get("queue", {})
        for fields in queue.get("waiting", ()):
            self._start(job["name"], fields, fields.get("params", {})).has_waited = True
        for fields in queue.get("past", ()):
            self._start(job["name"], fields, {}).is_dropped |= "dropped" in fields

    def take_header(self, before, after):
        if "start" not in after:
            return
        later = self._start(after["name"], after["start"], after.get("params", {}))
        is_new = after["id"] not in later.chains  # A restore brings a chain a second time.
        later.chains.add(after["id"])
        if is_new and "start" in before and before["id"] != after["id"]:
            self._replaced.append((self._start(before["name"], before["start"], {}), later, before["id"]))

    def take_step(self, step):
        """A version that comes again, in the history or by a restore, says nothing new."""
        claim = step.get("claim", {}).get("token")
        counts = (int(step.get(key, 0)) for key in ("attempts", "revision"))
        loss = (key in step.get("result", {}) for key in ("lost", "silent"))
        version = (step["chain"], step["id"], step["state"], claim, *counts, *loss)
        if version in self._seen:
            return
        self._seen.add(version)
        self._chains[step["chain"]][step["id"]] = step
        if "job" in step and step["state"] == "running":
            self._claims.add(claim)
            self.calls[step["id"]].add(step["call"]["token"])
        elif "job" in step and step["state"] != "pending" and not is_held(step):  # A held caller has made no call.
            self._ended.append((step, step["call"]["token"] if claim in self._claims else None))

    def end_push(self):
        self.successions += [Succession(*starts, self._standing(chain)) for *starts, chain in self._replaced]
        for step, token in self._ended:
            start = self.starts.get(token)
            self.ends.append(
                CallEnd(step, start, self._standing(max(start.chains)) if start and start.chains else None)
            )
        self._replaced, self._ended = [], []

    def _start(self, job, fields, params):
        start = self.starts.setdefault(fields["token"], Start(job, int(fields["number"])))
        start.mark, start.key = params.get("MARK", start.mark), fields.get("key", start.key)
        start.has_extra |= params.get("EXTRA") == "given"
        if caller := fields.get("caller"):
            start.caller = self._key_of(caller["chain"], caller["step"])
        return start

    def _standing(self, chain):
        """Say whether a called chain is done, has failed, or is going. It has only shell steps and calls."""
        steps = self._chains[chain]
        done = {id for id, step in steps.items() if step["state"] == "done"}
        pending = (step for step in steps.values() if step["state"] == "pending")
        is_ready = any({self._key_of(chain, need) for need in step["needs"]} <= done for step in pending)
        if is_ready or any(map(may_be_running, steps.values())):
            return "going"
        return "done" if done == steps.keys() else "failed"


def may_be_running(step):
    """A step whose machine fell silent may still run, unless it has `rerun_if_lost`, whose watchdog ends it."""
    is_unguarded = "silent" in step.get("result", {}) and str(step.get("rerun_if_lost")).lower() not in ("true", "1")
    return step["state"] == "running" or (step["state"] == "failed" and is_unguarded)


def is_held(step):
    """Say whether a step has gone stale after a late result, in place of starting."""
    return step["state"] == "stale" and "held_by" in step.get("result", {})
