"""Takes one guard at a time out of a copy of the product, and shows that a fault run notices.

python -m tests.faults.mutants [--seeds N...] [--jobs N] [NAME...]
"""

import argparse
import itertools
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.faults.uptime import SLACKS
from tests.support.mutation import run_without


class Mutant(NamedTuple):
    file: str
    guard: str
    without: str
    complaint: str
    """The run must report a violation that matches this pattern."""
    faults: str = "term"
    strikes: int = 0
    steps: int = 40
    sorts: str = "plain"
    """Only the sorts of steps that meet the guard are drawn, so that no run can pass it by."""


MUTANTS = {
    "claim": Mutant(
        "git/remote.py",
        """return [*expected, _NAME, *(f"{new or ''}:{ref}" for ref, new, _ in updates)]""",
        """expected = [one for one in expected if "/step/" not in one]
    return [*expected, _NAME, *(f"{'+' * ('/step/' in ref)}{new or ''}:{ref}" for ref, new, _ in updates)]""",
        "started twice|started again",
    ),
    "schedule": Mutant(
        "model/job.py",
        "Turnout(handling(job, time if older else cursor, time),",
        "Turnout(job,",
        r"the time \S+ of \S+ started \d+ chains",
    ),
    "pool": Mutant(
        "model/pool.py", "len(self.holders) < step.pool.size", "True", "the pool held", steps=12, sorts="pooled"
    ),
    "window": Mutant(
        "model/window.py",
        "return self.group.max_parallel is None or",
        "return True or",
        "the window of",
        steps=18,
        sorts="fan_out",
    ),
    "clean-up": Mutant(
        "model/running/conditions.py",
        'if step.when == "failed" and',
        "if step.when and",
        "was owed",
        steps=10,
        sorts="cleaned_up",
    ),
    "dropped clean-up": Mutant(
        "hub/commit.py",
        "{**writes, **notices.adding(hub, notice)}",
        "writes",
        "was owed",
        "drop",
        2,
        10,
    ),
    "past alerts": Mutant(
        "execution/upkeep/past_alerts.py", "() if is_first else reversed(new)", "()", "no alert told", "replace", 10
    ),
    "alert queue": Mutant("machine/notify.py", "if ended.code == 0:", "if True:", "no alert told", "deaf", 4),
    "approval": Mutant(
        "model/question.py",
        "if step.expect and answer not in step.expect",
        "if False",
        "before|nobody",
        steps=6,
        sorts="approved",
    ),
    "branch": Mutant(
        "git/branches.py", "self.remote.push_branch(commit, name)", "pass", "no branch", steps=4, sorts="ticket"
    ),
    "rewind": Mutant(
        "hub/refs.py", "if found := rewinds.find(", "if found := [] and rewinds.find(", "started twice", "rewind", 2
    ),
    "job set aside": Mutant(
        "execution/scheduler/due_jobs.py",
        'machine.setbacks.attempt(Subject("job", job.name), functools.partial(_deal_with, machine, job, report))',
        "_deal_with(machine, job, report)",
        r"canary\d did not run",
        "job_lock",
        1,
        10,
    ),
    "worker retries": Mutant(
        "execution/scheduler/policy.py",
        "if state.retries:\n        return after_outage(",
        "if False:\n        return after_outage(",
        "canary2 did not run",
        "full_disk",
        4,
        10,
    ),
    "chains side by side": Mutant(
        "execution/worker/loop.py", "jobs=jobs or MOST_AT_ONCE", "jobs=jobs or 1", "canary2 did not run", steps=10
    ),
    "chain_stuck": Mutant(
        "execution/upkeep/health.py",
        "self._stuck(chain) | ",
        "",
        "was ready, and neither",
        "step_lock",
        1,
        10,
    ),
    "unrenewed claim": Mutant(
        "execution/upkeep/health.py",
        " | self._unrenewed(chain)",
        "",
        "neither renewed",
        "claim_lock",
        1,
        10,
    ),
    "job_blocked": Mutant(
        "model/reporting/job_health.py",
        "in refusals.items():",
        "in ():",
        "neither started nor was told",
        "job_lock",
        1,
        10,
    ),
    "damaged chain": Mutant(
        "model/reporting/alerts.py",
        "if chain.fault:",
        "if False:",
        "was damaged",
        "deleted_step",
        1,
        10,
    ),
    "machine_trouble": Mutant(
        "machine/trouble.py",
        "is_told=now - since >= patience",
        "is_told=False",
        "its full disk",
        "full_disk",
        1,
        10,
    ),
    "own times": Mutant(
        "model/own_jobs.py",
        "    return replace(own, paused=shared.paused)",
        "    return replace(own, paused=shared.paused, handled=([0, int(now) - 60],))",
        "own job started twice",
        "long_outage",
        2,
        10,
    ),
    "own requests": Mutant(
        "execution/own/requests.py",
        "if request.id in answers or not",
        "if not",
        "own job started twice",
        "request",
        1,
        10,
    ),
    "own jobs without the hub": Mutant(
        "execution/own/link.py",
        "            self._loop.start()",
        "            self._has_taken_in and self._loop.start()",
        "own job did not run",
        "long_outage",
        2,
        10,
    ),
    "false rewind": Mutant(
        "hub/rewinds.py",
        "return now.attempts < seen.attempts",
        "return now.attempts < seen.attempts or now.attempts > seen.attempts + 1",
        "without a rewind",
        "sleep",
        2,
        10,
        "retried",
    ),
    "start sent once": Mutant(
        "execution/queued_starts.py",
        "if earlier := landed():  # The reply was lost, and others have written the job since.",
        'start = Start.of(start.fields | {"token": start.token[::-1]})\n            continue\n            if False:',
        r"ran in \d+ chains|was queued \d+ times",
        "lost_ack",
        4,
        10,
    ),
    "start leaves the queue": Mutant(
        "execution/job_starts.py",
        "job = replace(job, queue=job.queue.beginning(start, str(header.id)))",
        "pass",
        r"began \d+ times",
        steps=10,
    ),
    "queue order": Mutant(
        "model/start_queue.py", "self.stored_waiting[0]", "self.stored_waiting[-1]", "out of order", steps=10
    ),
    "start kept": Mutant(
        "model/start_queue.py",
        'for fields in self.stored_waiting if fields["token"] != start.token)',
        'for fields in self.stored_waiting if fields["number"] > start.number)',
        "neither began nor was reported",
        steps=10,
    ),
    "start_dropped": Mutant("hub/queue_writes.py", ", along=notice)", ")", "no alert told that start", steps=10),
    "call's outcome": Mutant(
        "model/running/calls.py",
        'elif standing.phase == "done":',
        "elif standing.chain:",
        "ended as done, but the chain",
        steps=24,
        sorts="calling",
    ),
    "call waits": Mutant(
        "hub/starts.py",
        "if present.is_still_going():",
        "if False:",
        "but the chain of .* was going",
        steps=20,
        sorts="calling",
    ),
    "hold": Mutant(
        "model/running/transition.py",
        "return holds.held_by_taking(self.chain, self.after)",
        "return []",
        "started after its clean-up",
        "late_result",
        2,
        10,
    ),
    "signed chain": Mutant(
        "machine/trust.py",
        "_verify(text, str(chain.header.signature), allowed_signers)",
        "pass",
        "ran as it was forged",
        "forgery",
        2,
        10,
    ),
    "signed approval": Mutant(
        "execution/context.py",
        "trust.approver(*key, keys)",
        '"anybody"',
        r"signed-\w+ started before",
        steps=4,
        sorts="signed_for",
    ),
    "source": Mutant(
        "machine/source_copies.py",
        "_write(self.directory / path, wanted[path])",
        '_write(self.directory / path, wanted[path]._replace(content=b""))',
        "of its script",
        "resync",
        1,
        10,
    ),
    "accept": Mutant(
        "operations/accept.py",
        "self._branches.push(commit, target)",
        "pass",
        "is not on main",
        "accept",
        2,
        steps=6,
        sorts="ticket",
    ),
    "audit": Mutant("hub/audit.py", "self._entries = self._make_entries()", "pass", "the audit has 0", steps=10),
    "shared log": Mutant(
        "execution/sharing/log_uploads.py", "if batch:", "if False:", "is not on the remote", steps=20
    ),
}


def complaints(mutant, seed, slack):
    """Return the fitting violations of one short run on a copy that lacks the guard."""
    work = f"--seed {seed} --steps {mutant.steps} --sorts {mutant.sorts} --slack {slack}"
    options = f"{work} --faults {mutant.strikes} --kinds {mutant.faults}"
    reported = run_without(mutant, "tests.faults.fault_run", *options.split())
    return [line for line in reported.splitlines() if re.search(mutant.complaint, line)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slack", type=int, choices=SLACKS, default=30)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1], help="each seed's run must catch each mutant")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")
    parser.add_argument("names", nargs="*", metavar="NAME")
    options = parser.parse_args()

    def is_caught(run):
        seed, name = run
        try:
            found = complaints(MUTANTS[name], seed, options.slack)
        except AssertionError as crash:
            print(f"{name}, seed {seed}: THE RUN HAS CRASHED\n{crash}", flush=True)
            return False
        print(f"{name}, seed {seed}: {found[0][:200] if found else 'NOT CAUGHT'}", flush=True)
        return bool(found)

    with ThreadPoolExecutor(options.jobs) as pool:
        caught = list(pool.map(is_caught, itertools.product(options.seeds, options.names or MUTANTS)))
    sys.exit(not all(caught))


if __name__ == "__main__":
    main()
