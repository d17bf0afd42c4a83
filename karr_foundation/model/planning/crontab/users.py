"""Decides as whom entries run, and notices a user column that is there or missing against the caller's word."""

import posixpath
import re
from collections.abc import Collection

from ....documents.checking import shown
from ....errors import KarrError
from .host import Host
from .lines import Entry

ROOT = "root"

_SPOOLS = ("/var/spool/cron", "/var/spool/cron/crontabs", "/var/spool/cron/tabs")
_FIRST_WORDS = re.compile(r"([A-Za-z_][\w.-]*)[ \t]+([^\s;&|<>])", re.ASCII)
_SHELL_WORDS = frozenset(
    "alias builtin case cd command declare echo eval exec exit export for function if kill let printf pushd read set "
    "shopt source test time trap type ulimit umask unset until wait while".split()
)


def worker_user(users: Collection[str], host: Host) -> str:
    """Return as whom the worker must run, given the users of all entries. Only root can act for others."""
    return host.user if set(users) <= {host.user} else ROOT


def needs_runuser(user: str, users: Collection[str], host: Host) -> bool:
    """Say whether a user's entries name that user in their command.

    Root's do so too if somebody else imports them. In that person's worker they then fail, and do not run as them.
    """
    return not user == host.user == worker_user(users, host)


def doubt_about(entry: Entry, path: str, users: Collection[str], host: Host) -> str | None:
    """Say why the user column may have been misread, or raise KarrError if it surely has.

    `path` is the entry's PATH, and `users` are those of all entries.
    """
    if entry.user:
        if host.home_of(entry.user) is None:
            cause = f"there is no user {shown(entry.user)} on {host.name}"
            raise KarrError(f"{cause}; if the lines have no user column, leave out --system")
        if all(host.is_program(user, path) for user in users):
            return f"{entry.user} is read as a user, but is also a program; if that is meant, leave out --system"
        return None
    if not (match := _FIRST_WORDS.match(entry.text)) or match[1] in _SHELL_WORDS:
        return None
    word, may_be_user = match[1], match[2] != "-" or entry.text[match.start(2) :].startswith("-n ")
    is_user, is_program = may_be_user and host.home_of(word) is not None, host.is_program(word, path)
    if is_user and not is_program:
        raise KarrError(f"{shown(word)} is a user and no program, so the lines have a user column; give --system")
    if is_user:
        return f"{word} is read as a program, but is also a user; if that is meant, give --system"
    if not is_program:
        return (
            f"there is no program {shown(word)} in the line's PATH" + "; if it is a user, give --system" * may_be_user
        )
    return None


def check_place(path: str, host: Host, *, has_users: bool) -> None:
    """Raise KarrError if a crontab's absolute path shows that it would be read for the wrong user."""
    folder, name = posixpath.split(path)
    if not has_users and (path == "/etc/crontab" or folder == "/etc/cron.d"):
        raise KarrError(f"{path}: cron reads this file with a user column; give --system")
    if folder in _SPOOLS and has_users:
        raise KarrError(f"{path}: cron reads this file without a user column; leave out --system")
    if folder in _SPOOLS and name != host.user:
        raise KarrError(f"{path}: this crontab is {name}'s, and its jobs would run as {host.user}; import it as {name}")
