"""Quoted output looks as a terminal would show it, and hides no text."""

import pytest

from karr_foundation.model.words import last_printed, printed


@pytest.mark.parametrize(
    "line",
    [
        "\x1b[1;31mdisk\x1b[0m full",
        "\x1b[31mdisk\x1b(B\x1b[m full",  # `tput sgr0` ends a colour like this.
        "\x1b[38:5:196mdisk\x1b[4:3m full",
        "\x1b7\x1b[?25l\x1b[2 q\x1b[>4;2mdisk full\x1b8",
        "10%\r\x1b[Kdisk full\r\x1b(B",
    ],
)
def test_escape_codes_are_dropped(line):
    assert printed(line) == "disk full"


@pytest.mark.parametrize("line", ["\x1b]0;title\x07", "\x1b]0;open title", "\x1bPtext\x1b\\", "cut off\x1b"])
def test_a_code_with_text_stays(line):
    assert printed(line) == line


def test_a_line_that_only_resets_the_terminal_is_not_the_last_one():
    assert last_printed("\x1b[31mdisk full\n\x1b(B\x1b[m", 1) == ["disk full"]
