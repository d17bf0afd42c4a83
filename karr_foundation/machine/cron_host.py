"""Finds out what this machine's cron would go by: its users, its time zone, and which cron it is."""

import contextlib
import functools
import os
import pwd
import shutil
import zoneinfo
from pathlib import Path

from ..errors import KarrError
from ..model.planning.crontab.host import Host


def this_host(name: str) -> Host:
    """Describe this machine, which the fleet knows by `name`."""
    try:
        user = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        raise KarrError(f"the user id {os.geteuid()} has no name here, so it can have no crontab") from None
    return Host(
        name=name,
        user=user,
        timezone=system_timezone(Path("/etc")),
        is_debian=os.path.exists("/etc/debian_version") and not os.path.exists("/usr/sbin/crond"),
        runuser=shutil.which("runuser", path="/usr/sbin:/sbin:/usr/bin") or "/usr/sbin/runuser",
        home_of=functools.cache(_home_of),
        is_directory=os.path.isdir,
        is_program=functools.cache(lambda program, path: bool(shutil.which(program, path=path))),
    )


def system_timezone(etc: Path) -> str | None:
    """Return the IANA name of the system's zone, or None. $TZ does not count, since the daemon does not have ours."""
    localtime, known = etc / "localtime", zoneinfo.available_timezones() - {"localtime"}
    if not localtime.exists():
        return "UTC"
    for target in (os.readlink(localtime), str(localtime.resolve())) if localtime.is_symlink() else ():
        if (name := target.rpartition("zoneinfo/")[2].removeprefix("posix/")) in known:
            return name
    # The file is a copy. /etc/timezone may be out of date, so it only chooses among the zones that have these bytes.
    rules = localtime.read_bytes()
    same = sorted(name for name in known if any(_bytes(Path(top, name)) == rules for top in zoneinfo.TZPATH))
    stated = _bytes(etc / "timezone").decode(errors="replace").strip()
    return stated if stated in same else next(iter(same), None)


def _home_of(user: str) -> str | None:
    with contextlib.suppress(KeyError):
        return pwd.getpwnam(user).pw_dir
    return None


def _bytes(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        return path.read_bytes()
    return b""
