"""Pieces of output know their place, so gaps are counted truly and nothing is shown twice."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from karr_foundation.model import output_pieces as pieces
from karr_foundation.model.output_pieces import HEAD, TAIL, Piece
from karr_foundation.model.running import live_logs
from karr_foundation.model.running.live_logs import LiveLog

MIB = 2**20


@given(st.binary(max_size=30), st.lists(st.tuples(st.integers(0, 30), st.integers(0, 10))), st.integers(0, 30))
def test_overlapping_pieces_give_each_known_byte_once_and_in_order(whole, spans, position):
    found = pieces.after([Piece(start, whole[start : start + size]) for start, size in spans], position)
    known = {at for start, size in spans for at in range(max(start, position), min(start + size, len(whole)))}
    given = [(piece.start + index, byte) for piece in found for index, byte in enumerate(piece.content)]
    assert [one for one in given if one[0] < len(whole)] == [(at, whole[at]) for at in sorted(known)]


@given(st.text("ab\n", max_size=20), st.integers(0, 20), st.integers(0, 6))
def test_the_last_lines_are_those_that_tail_gives(text, split, count):
    whole = text.encode()
    start = pieces.start_of_last_lines(pieces.after([Piece(0, whole[:split]), Piece(split, whole[split:])], 0), count)
    assert whole[start or 0 :] == b"".join(whole.splitlines(keepends=True)[-count:] if count else [])


@pytest.mark.parametrize("head", [b"x" * HEAD, b"x" * (HEAD - 1) + b"\n", b"x" * (HEAD + 9) + b"\n"], ids=len)
def test_a_log_with_a_gap_is_read_back_as_it_was_written(head):
    parts = [Piece(0, head), Piece(len(head) + 777, b"end\n")]
    log = b"".join(pieces.joined(parts))
    assert pieces.of_log(log) == parts and b"\n[karr-chain: 777 bytes of output are left out here" in log


def test_a_notice_that_a_command_has_only_printed_is_no_gap():
    log = b"x" * HEAD + b"\n" + pieces.notice(777, 5) + b"end"
    assert pieces.of_log(log) == [Piece(0, log)]


def test_only_an_excerpt_can_begin_with_a_gap():
    text = pieces.excerpt(b"start\nend\n", 12, 5)
    assert (pieces.of_excerpt(text), pieces.of_log(text.encode())) == (Piece(18, b"end\n"), [Piece(0, text.encode())])


@pytest.mark.parametrize(("age", "fixed", "pause"), [(0, None, 5), (80, None, 10), (9999, None, 60), (9999, 0.5, 0.5)])
def test_the_pause_is_an_eighth_of_the_age_within_limits_unless_it_is_fixed(age, fixed, pause):
    assert live_logs.pause(age, fixed) == pause


def test_an_upload_is_due_a_pause_after_the_machines_last_one_unless_the_clock_went_back():
    assert [live_logs.due_at(100, last, 110, None) for last in (0, 108, 5000)] == [105, 113, 105]


@pytest.mark.parametrize("sizes", [[MIB // 2] * 3, [7 * MIB] * 12, [40 * MIB, 1, 20 * MIB]], ids=len)
def test_strands_hold_the_start_and_the_end_of_endless_output_and_take_no_byte_twice(sizes):
    strands, size, sent_until = {}, 0, 0
    for more in sizes:
        for number, piece in live_logs.to_upload([Piece(size, bytes(more))]):
            assert piece.start >= sent_until
            sent_until = piece.end
            strands.setdefault(str(number), []).append((piece.start, piece.end))
        size += more
        strands = {number: strands[number] for number in live_logs.still_needed(strands, size)}
        spans = [span for strand in strands.values() for span in strand]

        def held(start, end, spans=spans):
            return sum(max(0, min(end, b) - max(start, a)) for a, b in spans)

        assert (held(0, HEAD), held(size - TAIL, size)) == (min(size, HEAD), min(size, TAIL))
        assert held(0, size) <= HEAD + 2 * TAIL


def test_a_follower_asks_only_for_the_strands_after_its_position():
    log = LiveLog(size=20 * MIB, strands={"0": "a", "1": "b", "2": "c"})
    assert [log.tips_from(at * MIB) for at in (0, 1, 16, 20)] == [["a", "b", "c"], ["b", "c"], ["c"], []]
