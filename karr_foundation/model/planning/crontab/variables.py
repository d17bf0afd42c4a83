"""Decides what a crontab's settings mean for the jobs after them."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ....documents.checking import shown
from ....errors import KarrError
from ... import outputs
from ...schedule import Schedule
from .. import pitfalls
from . import lines
from .commands import DEFAULT_SHELL
from .host import Host
from .lines import Setting

DEFAULTS: Mapping[str, str] = {"SHELL": DEFAULT_SHELL, "PATH": "/usr/bin:/bin"}

_NO_MAIL = "jobs send no mail, but the config's `notify` can report failures"
_LOST_EFFECTS = {
    **dict.fromkeys(("MAILTO", "MAILFROM", "CONTENT_TYPE", "CONTENT_TRANSFER_ENCODING"), _NO_MAIL),
    "RANDOM_DELAY": "jobs start with no random delay",
    "MLS_LEVEL": "jobs run in the worker's SELinux context",
    "XDG_SESSION_CLASS": "jobs run in the worker's session",
}
_SECRET = re.compile(r"PASSW|SECRET|TOKEN|(^|_)(PASS|KEY|APIKEY)$|_PWD$", re.IGNORECASE)


class Meaning(NamedTuple):
    """What becomes of one setting."""

    value: str | None
    """The value that later commands get, or None if they do not get it."""
    loss: str = ""
    """What cron did with the setting and the jobs will not do, or why they do not get it."""
    doubts: tuple[str, ...] = ()


def meaning(setting: Setting, host: Host) -> Meaning:
    """Return what becomes of a setting, or raise KarrError if no job could start with it."""
    name = setting.name
    value = lines.as_debian_reads(setting.value) if host.is_debian else setting.value
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) or outputs.RESERVED_VARIABLES.fullmatch(name):
        return Meaning(None, f"a job cannot set a variable named {shown(name)}")
    if name in of_user("", host):
        return Meaning(None, f"{name} is left out, since {host.cron} sets it to the user's name")
    if name == "CRON_TZ" and value and (problem := next(Schedule((), value).problems(), None)):
        raise KarrError(f"CRON_TZ: {problem[1]}")
    if name == "SHELL" and not re.fullmatch(r"/[^\s=]+", value):
        raise KarrError(f"SHELL is {shown(value)}, but cron needs the whole path of a shell, with nothing after it")
    loss = f"{name} is now only a variable: {_LOST_EFFECTS[name]}" if value and name in _LOST_EFFECTS else ""
    return Meaning(value, loss, tuple(_doubts(setting, value, host)))


def of_user(user: str, host: Host) -> dict[str, str]:
    """Return the variables that cron sets for a user whatever the crontab says."""
    return dict.fromkeys(["LOGNAME"] if host.is_debian else ["LOGNAME", "USER"], user)


def _doubts(setting: Setting, value: str, host: Host) -> Iterator[str]:
    name = setting.name
    if host.is_debian and setting.is_bare:
        yield f'{host.cron} rejects a crontab with a bare {name}=; it is imported as {name}=""'
    if value != setting.value:
        yield f"{host.cron} drops the blanks at the end of {name} and a second pair of quotes, and so do the jobs"
    if name not in _LOST_EFFECTS and any(pitfalls.in_env({name: value})):
        yield f"cron fills in no $ or ~ in {name}, and neither do the jobs; `{name}: {{expand: TEXT}}` would"
    if re.search(r"[ \t]#", value):
        yield f"cron takes the # and what follows it as part of {name}, and so do the jobs"
    if name == "CRON_TZ" and host.is_debian and value not in ("", host.timezone):
        yield f"the jobs follow CRON_TZ, but {host.cron} ignores it, so their times here will move"
    if name == "TZ" and value not in ("", host.timezone):
        yield "TZ is for the commands only, as under cron; `timezone` says in which zone they start"
    if value and _SECRET.search(name):
        yield f"whoever can read the hub will see {name}; if it is a secret, write `{name}: {{secret: NAME}}`"
