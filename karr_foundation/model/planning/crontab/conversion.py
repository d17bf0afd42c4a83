"""Goes through a crontab from top to bottom, and makes a job of each entry with the settings then in force."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ....documents.checking import shown
from ....errors import InvalidDocument, KarrError
from ...schedule import Schedule
from ..job_files import MAX_JOBS
from . import commands, comments, lines, names, times, users, variables
from .host import Host
from .lines import Comment, Entry, Setting

MAX_BYTES = 2**20
MAX_LINES = 20_000
MAX_VARIABLES = 200
MAX_FAULTS = 20
HOME = "~"

_MAX_VARIABLE_TEXT = 2**19
_MAX_REPEATED_TEXT = 4 * 2**20
_LONGEST_DEBIAN_COMMAND = 998


class Crontab(NamedTuple):
    """A crontab as it was handed in."""

    content: bytes
    source: str
    """Where it has come from, as messages name it."""
    file_name: str
    """The last part of its path, or "" for standard input."""
    has_users: bool


class Note(NamedTuple):
    """A warning about a line of the crontab."""

    line: int
    message: str


class ImportedJob(NamedTuple):
    name: str
    schedule: str
    timezone: str
    repo: str
    env: Mapping[str, str]
    key: str
    """The key that holds `text`: command or script."""
    text: str


class Import(NamedTuple):
    """All that has become of a crontab."""

    parts: tuple[ImportedJob | str, ...]
    """The jobs, comments and blank lines, in the order of the crontab."""
    warnings: tuple[Note, ...]
    machine: str
    worker_user: str

    @property
    def jobs(self) -> list[ImportedJob]:
        return [part for part in self.parts if isinstance(part, ImportedJob)]


class _Line(NamedTuple):
    number: int
    written: str
    read: Comment | Setting | Entry


def converted(crontab: Crontab, host: Host) -> Import:
    """Return the jobs of a crontab, or raise InvalidDocument with the lines that cannot be read."""
    texts, faults = _texts(crontab), _Faults(crontab.source)
    read: list[_Line] = []
    for number, text in enumerate(texts, 1):
        with faults.at(number):
            read.append(_Line(number, text.lstrip(" \t"), lines.read(text, has_users=crontab.has_users)))
    entries = [(line.number, line.read) for line in read if isinstance(line.read, Entry)]
    timed = [(number, entry) for number, entry in entries if entry.times != times.REBOOT]
    if len(timed) > MAX_JOBS:
        faults.stop(timed[MAX_JOBS][0], f"{len(timed):,} jobs, but the limit is {MAX_JOBS:,}; split the file")
    start = names.prefix(host.name, "system" if crontab.has_users else host.user, crontab.file_name)
    walk = _Walk(host, start, frozenset(entry.user or host.user for _, entry in timed))
    for line in read:
        with faults.at(line.number):
            walk.take(line)
        if excess := walk.excess():
            faults.stop(line.number, excess)
    faults.refuse()
    if not isinstance(read[-1].read, Comment):
        ignored = "the whole crontab" if host.is_debian else "it"
        walk.warn(read[-1], f"the line has no newline at its end, so {host.cron} ignores {ignored}; it is imported")
    return walk.finish()


def _texts(crontab: Crontab) -> list[str]:
    """Return the lines. The last one is empty if the file ends as it should."""
    if len(crontab.content) > MAX_BYTES:
        raise InvalidDocument([f"{crontab.source}: larger than the limit of {MAX_BYTES >> 20} MiB"])
    if crontab.content.count(b"\n") > MAX_LINES:
        raise InvalidDocument([f"{crontab.source}: longer than the limit of {MAX_LINES:,} lines"])
    try:
        return [line.removesuffix("\r") for line in crontab.content.decode("utf-8-sig").split("\n")]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidDocument([f"{crontab.source}:{line}: not valid UTF-8; save the file as UTF-8"]) from None


class _Faults:
    """Gathers the lines that cannot be read, so that one run names them all."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._found: list[Note] = []

    @contextlib.contextmanager
    def at(self, line: int) -> Iterator[None]:
        """Note a KarrError in the block as the fault of a line."""
        try:
            yield
        except KarrError as error:
            if len(self._found) == MAX_FAULTS:
                self.stop(line, f"checking stopped here, after {MAX_FAULTS} faults")
            self._found.append(Note(line, str(error)))

    def stop(self, line: int, cause: str) -> None:
        """Raise with this fault and those before it."""
        self._found.append(Note(line, cause))
        self.refuse()

    def refuse(self) -> None:
        """Raise if there is any fault."""
        if self._found:
            raise InvalidDocument(f"{self._source}:{line}: {cause}" for line, cause in sorted(self._found))


class _Walk:
    """The state of one pass over a crontab's lines."""

    def __init__(self, host: Host, prefix: str, all_users: frozenset[str]) -> None:
        self._host, self._prefix, self._users = host, prefix, all_users
        self._settings = dict(variables.DEFAULTS)
        self._comments: list[str] = []
        self._parts: list[ImportedJob | str] = []
        self._warnings: list[Note] = []
        self._names: set[str] = set()
        self._variable_text = self._repeated_text = 0

    def take(self, line: _Line) -> None:
        if isinstance(line.read, Comment):
            self._comments.append(line.read.text)
            return
        title = comments.title(self._comments)
        self._keep_comments()
        if isinstance(line.read, Setting):
            self._parts.append("")  # A comment on the setting must not seem to be about the next job.
            self._take_setting(line, line.read)
        else:
            self._take_entry(line, line.read, title)

    def warn(self, line: _Line, message: str) -> None:
        self._warnings.append(Note(line.number, message))

    def excess(self) -> str | None:
        """Say which limit the variables have passed, if any. Each job holds its own copy of them."""
        if len(self._settings) > MAX_VARIABLES:
            return f"more variables than the limit of {MAX_VARIABLES}"
        if self._variable_text > _MAX_VARIABLE_TEXT:
            return f"the variables take more than the limit of {_MAX_VARIABLE_TEXT >> 10} KiB"
        if self._repeated_text > _MAX_REPEATED_TEXT:
            return f"the variables of all jobs take more than the limit of {_MAX_REPEATED_TEXT >> 20} MiB"
        return None

    def finish(self) -> Import:
        self._keep_comments()
        worker = users.worker_user(self._users, self._host)
        return Import(tuple(self._parts), tuple(self._warnings), self._host.name, worker)

    def _keep_comments(self) -> None:
        self._parts += comments.worth_keeping(self._comments)
        self._comments = []

    def _leave(self, line: _Line, why: str) -> None:
        """Keep a line as a comment, and warn of it."""
        self.warn(line, why)
        self._parts += ["", f"# Line {line.number}: {why}", f"#   {line.written}".rstrip(), ""]

    def _take_setting(self, line: _Line, setting: Setting) -> None:
        value, loss, doubts = variables.meaning(setting, self._host)
        if loss:
            self._leave(line, loss)
        for doubt in doubts:
            self.warn(line, doubt)
        if value is not None:
            self._settings[setting.name] = value
            self._variable_text = sum(len(name) + len(text) for name, text in self._settings.items())

    def _take_entry(self, line: _Line, entry: Entry, title: str) -> None:
        host = self._host
        schedule = times.schedule_of(entry.times, f"{host.name} {entry.text}")
        if doubt := users.doubt_about(entry, self._settings["PATH"], self._users or {entry.user}, host):
            self.warn(line, doubt)
        call = commands.call_of(entry.text, is_debian=host.is_debian)
        if not call.command.strip():
            raise KarrError("there is no command before the %")
        if host.is_debian and len(entry.text.encode()) > _LONGEST_DEBIAN_COMMAND:
            raise KarrError(f"the command is longer than the {_LONGEST_DEBIAN_COMMAND} bytes that {host.cron} takes")
        if schedule == times.REBOOT:
            self._leave(line, "@reboot is not imported, since no job starts at boot; leave the line in the crontab")
        elif call.starts_a_tick:
            self._leave(line, "this line runs the jobs, so it is not imported; leave it in the crontab")
        elif not _ever_comes(schedule):
            self._leave(line, f"the time {shown(entry.times)} never comes, so the line is not imported")
        else:
            for doubt in _doubts(entry, schedule, call, host):
                self.warn(line, doubt)
            name = names.name(self._prefix, title, call.command, entry.times, self._names)
            self._parts.append(self._job(line, name, schedule, entry.user or host.user, call))
            self._names.add(name)
            self._repeated_text += self._variable_text

    def _job(self, line: _Line, name: str, schedule: str, user: str, call: commands.Call) -> ImportedJob:
        host = self._host
        if not (timezone := self._settings.get("CRON_TZ") or host.timezone):
            raise KarrError("/etc/localtime names no time zone; put one above this line, as in CRON_TZ=Europe/Berlin")
        env = self._settings | variables.of_user(user, host)
        if is_for_another := users.needs_runuser(user, self._users, host):
            env.setdefault("HOME", host.home_of(user) or "/")
        home = env.get("HOME", HOME)
        if not (has_home := "HOME" not in env or (home.startswith("/") and host.is_directory(home))):
            self.warn(line, f"the home {shown(home)} is no directory, so the job starts in /")
        other = commands.OtherUser(user, host.runuser, has_home) if is_for_another else None
        repo = HOME if other else home if has_home else "/"
        return ImportedJob(name, schedule, timezone, repo, env, *commands.step_text(call, env["SHELL"], env, other))


@functools.lru_cache(MAX_JOBS)
def _ever_comes(schedule: str) -> bool:
    return not any(Schedule((schedule,)).problems())


def _doubts(entry: Entry, schedule: str, call: commands.Call, host: Host) -> Iterator[str]:
    if schedule != entry.times:
        yield f"a job has no random times, so {shown(entry.times)} has become {shown(schedule)}"
    if entry.mails_only_failures:
        yield "-n is left out, since jobs send no mail; the config's `notify` can report failures"
    if call.looks_cut:
        yield r"cron ends the command at the first %, and so does the job; \% is a percent sign"
    if call.fails_when_idle:
        yield "a false test before && fails the job, where cron ignored that; `if TEST; then ACTION; fi` does not"
    if call != commands.call_of(entry.text, is_debian=not host.is_debian):
        yield rf"Debian's cron reads \\ as \ and cronie does not; the job does as {host.cron}"
