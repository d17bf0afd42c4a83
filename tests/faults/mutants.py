"""Takes one guard at a time out of a copy of the product, and shows that a fault run notices.

python -m tests.faults.mutants [NAME...]
"""

import re
import sys
from typing import NamedTuple

from tests.support.mutation import run_without


class Mutant(NamedTuple):
    file: str
    guard: str
    without: str
    complaint: str
    """The run must report a violation that matches this pattern."""
    faults: str = "term"
    strikes: int = 0


MUTANTS = {
    "claim": Mutant(
        "git/remote.py",
        """[f"--force-with-lease={ref}:{old or ''}" for ref, _, old in updates]""",
        '["--force"]',
        "started twice|started again",
    ),
    "schedule": Mutant(
        "model/job.py",
        "Turnout(_handling(job, time if older else cursor, time),",
        "Turnout(job,",
        r"the time \S+ started \d+ chains",
    ),
    "pool": Mutant("model/pool.py", "len(self.holders) < step.pool.size", "True", "the pool held"),
    "window": Mutant("model/window.py", "return self.group.max_parallel is None or", "return True or", "the window of"),
    "clean-up": Mutant("model/running/conditions.py", 'if step.when == "failed" and', "if step.when and", "was owed"),
    "dropped clean-up": Mutant(
        "hub/commit.py", "{**writes, **notices.adding(hub, notice)}", "writes", "was owed", "replace", 6
    ),
    "past alerts": Mutant(
        "execution/upkeep/past_alerts.py", "() if is_first else reversed(new)", "()", "no alert told", "replace", 10
    ),
    "alert queue": Mutant("machine/notify.py", "if ended.code == 0:", "if True:", "no alert told", "deaf", 4),
    "approval": Mutant(
        "model/question.py", "if step.expect and answer not in step.expect", "if False", "before|nobody"
    ),
    "branch": Mutant(
        "execution/kinds/workplaces/worktree.py", "self._remote.push_branch(commit, self._branch)", "pass", "no branch"
    ),
    "rewind": Mutant(
        "hub/refs.py", "if found := rewinds.find(", "if found := [] and rewinds.find(", "started twice", "rewind", 2
    ),
}


def complaints(mutant, seed):
    """Return the fitting violations of one short run on a copy that lacks the guard."""
    options = f"--seed {seed} --steps 40 --plain 0 --faults {mutant.strikes} --kinds {mutant.faults}"
    reported = run_without(mutant, "tests.faults.fault_run", *options.split())
    return [line for line in reported.splitlines() if re.search(mutant.complaint, line)]


def main():
    missed = False
    for name in sys.argv[1:] or MUTANTS:
        runs = ((seed, complaints(MUTANTS[name], seed)) for seed in (1, 2, 3))
        seed, found = next((run for run in runs if run[1]), (None, None))
        print(f"{name}: caught with seed {seed}: {found[0]}" if found else f"{name}: NOT CAUGHT", flush=True)
        missed |= not found
    sys.exit(missed)


if __name__ == "__main__":
    main()
