"""Takes one guard at a time out of a copy of the model, and shows that the random chains notice.

python -m tests.rules.mutants [NAME...]
"""

import sys
from typing import NamedTuple

from tests.support.mutation import run_without

SEEDS = 6000


class Mutant(NamedTuple):
    file: str
    guard: str
    without: str


MUTANTS = {
    "late result": Mutant("model/running/holds.py", "if not (lost := losses_before(chain, taken.id)):", "if True:"),
    "late result after a handler": Mutant("model/running/holds.py", 'if taken.when == "failed" and', "if False and"),
    "late result and an old view": Mutant(
        "model/running/transition.py", ", *holds.losses_before(self.chain, self.after.id)[:_MOST_RIVALS]]", "]"
    ),
    "excused items": Mutant("model/running/group_outcome.py", "tally.excused if position in window.excused else ", ""),
    "handler of excused items": Mutant(
        "model/running/conditions.py",
        "if window.failed or window.excused:",
        "return bool(window.failed)\n    if False:",
    ),
    "cancelled group": Mutant("model/running/group_outcome.py", "if group.cancel:", "if False:"),
    "group of clean-ups": Mutant("model/window.py", "(self.cleans_up or ", "(False or "),
    "group over machines": Mutant("model/window.py", " or self.runs_everywhere)", ")"),
    "out of time": Mutant("model/running/conditions.py", "if chain.header.out_of_time and", "if False and"),
    "clean-up beside a cancelled command": Mutant(
        "model/progress.py", "return step.id in self.behind_stopping and", "return False and"
    ),
    "handler behind a spent clean-up": Mutant(
        "model/progress.py", ' and (step.when == "always" or standing.dead_needs)', ""
    ),
    "judging again": Mutant(
        "model/running/conditions.py", "found.append(step)\n            open_ids.add(step.id)", "found.append(step)"
    ),
    "keep-done: window": Mutant("model/planning/resuming.py", "is_fatal=True", "is_fatal=False"),
    "keep-done: spent clean-up": Mutant(
        "model/planning/resuming.py", "if (spent := cleanups.spent(chain, will_run)).to_retry:", "if False:"
    ),
    "keep-done: handler": Mutant("model/steering/amending.py", "for id in done - reset if", "for id in done if"),
    "keep-done: undone work": Mutant("model/steering/amending.py", "for id in found.work}", "for id in ()}"),
    "keep-done: debt": Mutant("model/running/cleanups.py", "if step.id in debts and", "if False and"),
    "keep-done: amendment": Mutant("model/steering/places.py", "before and not repeats and", "before and"),
}


def main():
    missed = False
    for name in sys.argv[1:] or MUTANTS:
        found = run_without(MUTANTS[name], "tests.rules.simulation", 0, SEEDS).partition("\n")[0]
        print(f"{name}: caught by {found}" if found else f"{name}: NOT CAUGHT", flush=True)
        missed |= not found
    sys.exit(missed)


if __name__ == "__main__":
    main()
