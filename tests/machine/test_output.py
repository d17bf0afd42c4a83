"""Output is cut at whole lines and says so, and each name keeps its own."""

import os
import re
import shutil
import time

from hypothesis import given
from hypothesis import strategies as st

from karr_foundation.machine import output
from karr_foundation.model import output_pieces
from tests.support.command_line import call
from tests.support.fleet import shell
from tests.support.library import tick

NOTICE = re.compile(r"\[karr-chain: the first ([0-9]+) bytes of output (?:are left out|were dropped)\]\n")


def numbers(last):
    return "".join(f"{number}\n" for number in range(1, last + 1))


def rest_of(whole, shown):
    """Check that `shown` is whole lines from the end of `whole`, under a true notice, and return them."""
    notice = NOTICE.match(shown)
    left_out = int(notice[1])
    assert shown[notice.end() :] == whole[left_out:] and whole[left_out - 1] == "\n"
    return whole[left_out:]


def folders(machine):
    return {path.name: path for path in (machine.path / ".git/karr-chain/output").iterdir()}


def run(machine, name):
    chain = machine.plan(shell("x", 'echo "$KARR_CHAIN"'), name=name)
    tick(machine)
    return chain


@given(st.text("ab€𝄞\n", max_size=40), st.integers(4, 30))
def test_an_excerpt_is_the_most_whole_lines_that_fit_or_else_whole_characters(text, size):
    whole, shown = text.encode(), output_pieces.excerpt(text.encode(), 0, size)
    notice = NOTICE.match(shown)
    left_out, kept = (int(notice[1]), shown[notice.end() :].encode()) if notice else (0, shown.encode())
    assert kept == whole[left_out:] and len(kept) <= size and bool(notice) == (len(whole) > size)
    starts = [at + 1 for at, byte in enumerate(whole) if byte == 10 and len(whole) - at - 1 <= size]
    if notice and starts and whole[starts[0] :].strip():
        assert left_out == starts[0]
    elif notice:
        assert len(kept) > size - 4


def test_shared_output_is_whole_lines_under_a_count_of_the_rest(a, b):
    a.plan(shell("x", "seq 1 20000", share_output=True))
    tick(a)
    assert call(a, "output", "x").stdout == numbers(20000)
    assert 8192 - 6 < len(rest_of(numbers(20000), call(b, "output", "x").stdout)) <= 8192


def test_a_file_that_is_cut_has_whole_lines_and_its_excerpts_count_what_it_lost(solo):
    chain, whole = solo.plan(shell("x", "seq 1 7000000", share_output=True)), numbers(7000000)
    tick(solo)
    shown = call(solo, "output", "x")
    head, size, at, tail = re.split(r"\[karr-chain: (\d+) bytes .* here, after the first (\d+)\]\n", shown.stdout)
    assert (head, tail) == (whole[: int(at)], whole[int(at) + int(size) :]) and whole[-len(tail) - 1] == head[
        -1
    ] == "\n"
    assert 0 <= len(head) - 2**20 < 8 and 0 <= len(tail) - 15 * 2**20 <= 8
    assert f"{int(size):,} bytes in the middle are kept nowhere" in shown.stderr
    assert rest_of(whole, output.end_of(folders(solo)[chain] / "x.1.log", 17)) == "6999999\n7000000\n"
    assert rest_of(whole, solo.steps()["x"]["result"]["output"])


def test_a_frequent_name_does_not_push_out_the_output_of_a_rare_one(solo):
    nights = [run(solo, "nightly") for _ in range(2)]
    often = [run(solo, "often") for _ in range(5)]
    call(solo, "prune", "--keep-runs", 2)
    assert folders(solo).keys() == {*nights, *often[-3:]}
    assert call(solo, "output", "x", "--name", "nightly", "--chain", nights[0]).stdout == nights[0] + "\n"


def test_old_output_goes_with_all_trace_of_its_name_and_so_does_that_of_earlier_releases(solo):
    once, present = run(solo, "once"), run(solo, "stays")
    call(solo, "clear", "--name", "once")
    state = solo.path / ".git/karr-chain"
    for days, name in enumerate(("unnamed-0", "unnamed-1", "unnamed-2")):
        shutil.copytree(folders(solo)[once], state / "output" / name)
        os.utime(folders(solo)[name], (time.time() - days * 86400,) * 2)
    for chain in (once, present):
        os.utime(folders(solo)[chain], (time.time() - 15 * 86400,) * 2)
    call(solo, "prune", "--keep-runs", 2)
    assert folders(solo).keys() == {present, "unnamed-0", "unnamed-1"}
    assert os.listdir(state / "output-names") == ["stays"]


def test_missing_output_is_not_said_to_be_where_it_is_not(a, b):
    a.configure(machine="near")
    b.configure(machine="far")
    pruned, _, present = (run(a, "often") for _ in range(3))
    call(a, "prune", "--keep-runs", 1)
    shutil.rmtree(folders(a)[present])
    expected = {
        (a, pruned): "is no longer kept, unless another clone on this machine (near) ran it",
        (a, present): "if that is another one on this machine (near), and otherwise gone",
        (b, pruned): "is in the clone that ran it, on near, unless that has pruned it",
        (b, present): "is in the clone that ran it, on near",
    }
    for (machine, chain), words in expected.items():
        which = "x", "--name", "often", "--chain", chain
        assert words + ";" in call(machine, "output", *which, code=1).stderr
        assert words in call(machine, "show", *which).stdout
