"""Choosing and colouring the lines of a log, with no repository."""

import random

import pytest

from karr_foundation.web.logs import ansi, lines
from karr_foundation.web.logs.ansi import Span, Style


def numbers(count):
    return b"".join(b"%d\n" % number for number in range(1, count + 1))


def texts(window):
    return [line.text for line in window.lines]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("\x1b[1;31mbad\x1b[0m good", [("bad", "ink-1 bold"), (" good", "")]),
        ("\x1b[92;104ma\x1b[39mb\x1b[mc", [("a", "ink-10 ground-12"), ("b", "ground-12"), ("c", "")]),
        ("\x1b[38;5;196;4ma\x1b[38;2;0;200;0mb", [("a", "ink-1 underline"), ("b", "ink-2 underline")]),
        ("\x1b[38:2::0:0:255ma\x1b[38;5;255mb\x1b[38;5mc", [("a", "ink-4"), ("b", "ink-15"), ("c", "ink-0")]),
        ("10%\r\x1b[32m50%\r100%\r\x1b[K", [("100%", "ink-2")]),
        ("\x1b]8;;javascript:x\x1b\\link\x1b]8;;\x07\x1b[2J\x1b(B", [("link", "")]),
        ("\x1b]0;an open title hides nothing", [("0;an open title hides nothing", "")]),
        ("\x1b[8mnor does this", [("nor does this", "")]),
        ("a\x07\x00\u202eb\tc\x1b", [("a\\x07\\x00\\u202eb\tc\\x1b", "")]),
        (f"\x1b[{'9' * 5000};?;:ma", [("a", "")]),
    ],
    ids=range(10),
)
def test_escape_codes_choose_a_style_and_do_nothing_else(line, expected):
    assert ansi.spans(line, Style())[0] == [Span(*span) for span in expected]


def test_a_colour_lasts_over_lines_and_into_a_window():
    log = b"\x1b[31mone\ntwo\nthree\x1b[0m\nfour\n"
    assert [line.spans[0].classes for line in lines.starting(log, 2).lines] == ["ink-1", "ink-1", ""]


def test_the_window_at_the_end_begins_with_a_whole_line_and_knows_its_number():
    window = lines.until(numbers(200_000))
    assert [(line.number, line.text) for line in window.lines] == [(n, str(n)) for n in range(199_001, 200_001)]
    assert not window.has_later and lines.until(b"").lines == [] and texts(lines.until(b"\n\nx")) == ["", "", "x"]


@pytest.mark.parametrize("seed", range(5))
def test_paging_either_way_gives_each_line_once_and_any_line_can_be_shown(seed):
    dice = random.Random(seed)
    expected = ["x" * dice.choice([0, 0, 5, 80, 80, 9000]) for _ in range(dice.randrange(1, 2500))] + ["end"]
    log = "\n".join(expected).encode() + b"\n" * (seed % 2)
    assert lines.count(log) == len(expected)
    backwards, forwards = [], []
    while len(backwards) < len(expected):
        backwards[:0] = lines.until(log, backwards[0].number - 1 if backwards else None).lines
    while (window := lines.starting(log, len(forwards) + 1)).lines:
        forwards += window.lines
        assert window.has_later == (len(forwards) < len(expected))
    for found in (backwards, forwards):
        assert [(line.number, line.text) for line in found] == list(enumerate(expected, 1))
    for number in (1, len(expected), *dice.choices(range(1, len(expected) + 1), k=5)):
        assert number in [line.number for line in lines.around(log, number).lines]


@pytest.mark.parametrize("seed", range(5))
def test_following_a_growing_log_loses_and_repeats_nothing(seed):
    dice, whole = random.Random(seed), "é".join(map(str, range(3000))).replace("7", "\n").encode()
    window = lines.until(whole[: (size := 3)])
    shown = {line.number: line.text for line in window.lines}
    while size < len(whole):
        size += dice.randrange(900)
        window = lines.resumed(whole[:size], window.cursor)
        shown |= {line.number: line.text for line in window.lines}
    assert list(shown.values()) == whole.decode().split("\n")


def test_a_cursor_does_not_fit_a_log_that_begins_otherwise():
    cursor = lines.until(b"one\ntwo\n").cursor
    assert texts(lines.resumed(b"one\ntwo\nthree\n", cursor)) == ["two", "three"]
    for log, given in ((b"six\ntwo\n", cursor), (b"one\n", cursor), (b"one\n", "0-0"), (b"one\n", "²"), (b"one\n", "")):
        assert lines.resumed(log, given) is None


def test_a_very_long_line_keeps_both_ends_and_a_progress_bar_its_last_state():
    (text,) = texts(lines.until(b"start" + b"x" * 2**24 + b"end"))
    assert text.startswith("start") and text.endswith("end") and "more bytes" in text and len(text) < 2**15
    assert texts(lines.until(b"50%\r" * 2**20 + b"100%\r\n")) == ["100%"]


def test_a_search_ignores_case_and_colours_and_what_was_overwritten():
    log = "İİİ\n\x1b[31mEr\x1b[0mror: a.c\nerror: a.c\rfine\nabc\n".encode() + b"x" * 9999 + b"ERROR: A.C" + b"y" * 9999
    found = lines.matching(log, "error: a.c")
    assert [line.number for line in found.lines] == [2, 5] and len(found.lines[1].text) < 1000
    assert found.lines[0].marking("ERROR").spans == [Span("Error", "match"), Span(": a.c")]


def test_a_search_goes_on_where_its_list_has_ended():
    log, found, window = numbers(3000), [], lines.Window(has_later=True)
    while window.has_later:
        window = lines.matching(log, "7", found[-1].number + 1 if found else 1)
        found += window.lines
    assert [(line.number, line.text) for line in found] == [(n, str(n)) for n in range(3001) if "7" in str(n)]


@pytest.mark.parametrize("text", ["\x1b[31merror\x1b[0m: no", "E: No space", "x.c:3: error: y", "KeyError: 'a'"])
def test_the_last_line_that_looks_like_an_error_is_found(text):
    assert lines.until(f"fatal: earlier\n{text}\n0 errors, in error_page.c\n".encode()).last_error == 2
