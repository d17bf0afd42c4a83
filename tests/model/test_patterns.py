"""A pattern takes the same values as it does under Python's `re`, by which release 0.2 judges it."""

import random
import re

import pytest

from karr_foundation.model.planning import patterns

PIECES = [*"ae1{}[]:^-,()|*+?.# \n", "{e}", "{e<=1}", "{1,2}", "{,2}", "{,}", "[:alpha:]", r"\[", r"\{", "(?#[)", "(?:"]

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.mark.parametrize(
    ("pattern", "value", "fits"),
    [
        ("v{e}", "; rm x", False),
        ("v{e}", "v{e}", True),
        ("/srv/{id}", "/srv/{id}", True),
        ("[[:alpha:]]+", "abc", False),
        ("[[:alpha:]]+", "a]", True),
        (r"\N{DIGIT ONE}{2}", "11", True),
        ("(?x) # [ one letter\n [a-z]", "a", True),
    ],
)
def test_text_that_only_the_regex_package_takes_for_syntax(pattern, value, fits):
    assert patterns.matches(pattern, value) == bool(re.fullmatch(pattern, value)) == fits


def test_random_patterns():
    chance, fitting = random.Random(1), 0
    for _ in range(4000):
        pieces = chance.choices(PIECES, k=chance.randint(1, 5))
        if patterns.why_invalid(pattern := "".join(pieces)):
            continue
        for value in (pattern, "", *("".join(chance.choices(pattern, k=size)) for size in (1, 1, 2, 3))):
            fitting += (expected := bool(re.fullmatch(pattern, value)))
            assert patterns.matches(pattern, value) == expected, (pattern, value)
    assert fitting > 1000
