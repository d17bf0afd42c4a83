"""Splits a crontab into comments, settings and entries, as cron does."""

import re
from typing import NamedTuple

from ....documents.checking import shown
from ....errors import KarrError
from ...environment import MAX_VALUE

_SETTING = re.compile(r"""("[^"=]*"|'[^'=]*'|[^ \t="']*)[ \t]*=[ \t]*(.*)""", re.DOTALL)
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_BLANKS = re.compile(r"[ \t]+")
_USER = re.compile(r"\w[\w.@-]*\$?", re.ASCII)


class Comment(NamedTuple):
    text: str
    """The line from its # on, or "" for a blank line."""


class Setting(NamedTuple):
    name: str
    value: str
    """The value without its quotes."""
    is_bare: bool
    """Whether nothing at all follows the = sign."""


class Entry(NamedTuple):
    times: str
    """An @ word, or five fields with one space between them. They have not been checked."""
    user: str
    """The user column, or "" in a crontab that has none."""
    text: str
    """The command with its % signs and backslashes as they were written."""
    mails_only_failures: bool = False
    """Whether the command had cronie's -n in front."""


def read(line: str, *, has_users: bool) -> Comment | Setting | Entry:
    """Return what one line is, or raise KarrError if it is none of those."""
    if "\0" in line or "\r" in line:
        raise KarrError("the line holds a NUL character or a stray carriage return; save the file as plain text")
    if len(line.encode()) > MAX_VALUE:
        raise KarrError(f"the line is longer than the limit of {MAX_VALUE:,} bytes")
    line = line.lstrip(" \t")
    if not line or line.startswith("#"):
        return Comment(line.rstrip())
    if setting := _SETTING.fullmatch(line):
        return _setting(setting[1].strip("\"'"), setting[2].rstrip(" \t"))
    if re.match(r"export[ \t]+\w+=", line):
        raise KarrError("cron does not know `export`; write NAME=value")
    return _entry(line.removeprefix("-"), has_users)  # With that dash cronie only keeps the run out of the syslog.


def as_debian_reads(value: str) -> str:
    """Return a value as Debian's cron passes it on: without blanks at its end, and without a second pair of quotes."""
    value = value.rstrip(" \t")
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value


def _setting(name: str, written: str) -> Setting:
    if not written.startswith(('"', "'")):
        return Setting(name, written, not written)
    if not _QUOTED.fullmatch(written):
        raise KarrError(f"the value of {shown(name)} opens a quote, so the line must end where that quote closes")
    return Setting(name, written[1:-1], False)


def _entry(line: str, has_users: bool) -> Entry:
    count = 1 if line.startswith("@") else 5
    words = _BLANKS.split(line, count + has_users)
    if len(words) <= count + has_users or not words[-1]:
        wanted = "a user and a command, since --system is given" if has_users else "and a command"
        raise KarrError(f"the line is neither NAME=value nor five time fields, {wanted}")
    user, text = words[count] if has_users else "", words[-1]
    if "*" in (user[:1], text[:1]):
        raise KarrError("a * stands after the time; cron takes five time fields, and no seconds or years")
    if has_users and not _USER.fullmatch(user):
        raise KarrError(f"{shown(user)} is no user's name; if the lines have no user column, leave out --system")
    option = re.match(r"-n[ \t]+(?=[^ \t])", text)
    text = text[option.end() :] if option else text
    if text.startswith("-"):
        hint = "; if the lines have no user column, leave out --system" if has_users else ""
        raise KarrError(f"the command starts with the option {shown(text.split()[0])}, and cron knows only -n{hint}")
    return Entry(" ".join(words[:count]), user, text, bool(option))
