"""Random chains keep the rules of docs/rules.md. `python -m tests.rules.simulation 0 30000` is the long run."""

import re

import pytest

from tests.rules.mutants import MUTANTS
from tests.rules.simulation import played
from tests.support.fleet import ROOT

SEEDS = 300
MUST_HAPPEN = {
    *("retry", "skip", "cancel", "amend", "plan", "lose", "late results", "held"),
    *("excused items", "cancelled groups", "spent clean-ups", "done", "failed"),
    *("all needs", "time", "drop", "machines after a failure"),
}


@pytest.mark.parametrize("first", [0, pytest.param(SEEDS, marks=pytest.mark.slow)])
def test_random_chains_keep_the_rules(first):
    assert set(played(range(first, first + SEEDS))) >= MUST_HAPPEN


def test_the_referee_judges_each_rule_of_the_manual():
    stated = re.findall(r"^(\d+)\. ", (ROOT / "docs/rules.md").read_text(), re.MULTILINE)
    judged = re.findall(r', (\d+), f"', (ROOT / "tests/rules/referee.py").read_text())
    assert set(judged) == set(stated)


@pytest.mark.parametrize("mutant", MUTANTS.values(), ids=MUTANTS)
def test_each_guard_that_the_mutants_take_out_is_there(mutant):
    assert (ROOT / "karr_foundation" / mutant.file).read_text().count(mutant.guard) == 1
