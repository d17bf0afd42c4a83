"""Works out from samples of the remote's refs what has waited there, and for how long."""

import collections
from typing import NamedTuple

from tests.faults.queue_history import may_be_running
from tests.faults.uptime import JOBS, LIMITED_WORKER

_ENDED = ("done", "failed", "stale")


class Wait(NamedTuple):
    """A time for which the remote has shown something that must end or be told."""

    kind: str
    """`ready`: nothing in the step's chain ran or changed. `running`: no renewal came. `failed`. `damaged`.
    `calling`: nothing in the job that the step calls ran, was ready or changed.
    `in line`: the only machine for a `ready` step had no free slot, so that this part of its wait need not be told."""
    chain: str
    step: str | None
    since: float
    until: float


def waits(samples, documents, plan_of):
    """Yield each wait. `documents` has the header or step in each commit."""
    folders, begun, at = collections.defaultdict(dict), {}, 0
    for at, changes in samples:
        for ref, oid in changes.items():
            folder = folders[ref.removesuffix("/meta").partition("/step/")[0]]
            folder[ref] = oid
            if not oid:
                del folder[ref]
        chains = [_Chain(refs, documents, plan_of) for refs in folders.values()]
        pool_is_busy = any(chain.holds_a_place() for chain in chains)
        worker_is_full = sum(chain.claims_of(LIMITED_WORKER) for chain in chains) >= JOBS
        by_name = {chain.name: chain for chain in chains}
        present = {key for chain in chains for key in chain.waiting(pool_is_busy, worker_is_full)}
        present |= {key for chain in chains for key in chain.idle_calls(by_name)}
        for key in begun.keys() - present:
            yield Wait(*key[:3], begun.pop(key), at)
        begun = dict.fromkeys(present, at) | begun
    yield from (Wait(*key[:3], since, at) for key, since in begun.items())


class _Chain:
    """One chain, as one sample shows it."""

    def __init__(self, refs, documents, plan_of):
        self._plan_of, self._version = plan_of, frozenset(refs.values())
        self._header = next((documents[oid] for ref, oid in refs.items() if ref.endswith("/meta")), {})
        self._commits = {documents[oid]["id"]: oid for ref, oid in refs.items() if not ref.endswith("/meta")}
        self._steps = {id: documents[oid] for id, oid in self._commits.items()}
        self.name = self._header.get("name")
        self._calls = [id for id in self._having("running") if "job" in plan_of(id)]

    def holds_a_place(self):
        return any("pool" in self._plan_of(id) for id in self._having("running"))

    def claims_of(self, machine):
        running = (self._steps[id] for id in self._having("running") if id not in self._calls)
        return sum(step.get("claim", {}).get("machine") == machine for step in running)

    def waiting(self, pool_is_busy, worker_is_full):
        """Yield the kind, chain and step of each wait, and a value whose change begins the wait anew."""
        if not self._header or "folded" in self._header:
            return
        chain = self._header["id"]
        if self._is_damaged():
            yield "damaged", chain, None, None
            return
        yield from (("failed", chain, id, None) for id in self._having("failed"))
        yield from (
            ("running", chain, id, self._commits[id]) for id in self._having("running") if id not in self._calls
        )
        pending = () if self._having("running") else self._having("pending")
        if ready := [id for id in pending if self._is_ready(id) and not (pool_is_busy and "pool" in self._plan_of(id))]:
            yield "ready", chain, min(ready), self._version
            if worker_is_full and all(self._plan_of(id).get("runs_on") == LIMITED_WORKER for id in ready):
                yield "in line", chain, min(ready), None

    def idle_calls(self, chains):
        """Yield the same for the calls, which have no lease to renew. A chain that is going has its own waits."""
        for id in self._calls if self._header and not self._is_damaged() else ():
            called = chains.get(self._plan_of(id)["job"])
            if not (called and called._is_going()):
                yield "calling", self._header["id"], id, (self._commits[id], called and called._version)

    def _is_damaged(self):
        return len(self._steps) != int(self._header.get("step_count") or self._header["steps"])

    def _is_going(self):
        return any(map(may_be_running, self._steps.values())) or any(map(self._is_ready, self._having("pending")))

    def _having(self, *states):
        return [id for id, step in self._steps.items() if step["state"] in states]

    def _is_ready(self, id):
        """Say whether a pending step is surely ready. A group only sums up, and is left out."""
        plan = self._plan_of(id)
        if "for_each" in plan or ("group" in plan and not self._has_room(plan)):
            return False
        if "when" in plan:
            return set(plan["needs"]) <= set(self._having(*_ENDED))
        return all(map(self._is_clear, plan["needs"]))

    def _is_clear(self, id):
        """A clean-up that is done releases the steps after it only if its own needs do."""
        plan, is_done = self._plan_of(id), self._steps.get(id, {}).get("state") == "done"
        return is_done and ("when" not in plan or all(map(self._is_clear, plan["needs"])))

    def _has_room(self, plan):
        """Say whether a fan-out has had no failure, and has no item under way but this step's."""
        states = collections.defaultdict(set)
        for id, step in self._steps.items():
            if (other := self._plan_of(id)).get("group") == plan["group"]:
                states[other["item"]].add(
                    "begun" if step["state"] == "pending" and "attempts" in step else step["state"]
                )
        has_failed = any(own & {"failed", "stale"} for own in states.values())
        others = (own for item, own in states.items() if item != plan["item"])
        return not has_failed and all(own in ({"pending"}, {"done"}) for own in others)
