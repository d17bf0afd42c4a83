"""The command `job import`."""

import os
import sys
from pathlib import Path

from ..errors import KarrError
from ..machine import cron_host
from ..model.planning.crontab import conversion, layout, users
from ..model.planning.crontab.conversion import Crontab
from ..model.words import plural
from .arguments import UsageError
from .context import Context


def import_crontab(context: Context) -> int:
    host = cron_host.this_host(context.config.name)
    if context["FILE"] not in (None, "-"):
        users.check_place(os.path.abspath(context["FILE"]), host, has_users=bool(context["--system"]))
    crontab = _crontab_of(context)
    imported = conversion.converted(crontab, host)
    if context.json:
        context.result(layout.document(imported) | {"x-warnings": [note._asdict() for note in imported.warnings]})
    else:  # The text is UTF-8 in any locale, and has its control characters escaped already.
        context.terminal.raw(layout.text(imported, crontab.source).encode())
    for line, message in imported.warnings:
        context.warn(f"{crontab.source}:{line}: {message}")
    if not imported.jobs:
        context.warn(f"{crontab.source}: there is no job to import")
    elif context.is_talkative:
        context.terminal.message(f"Printed {plural(len(imported.jobs), 'job')}, and stored nothing.")
        context.terminal.message(layout.needs(imported))
        context.terminal.message("Take their lines out of the crontab before you store them, or both will run.")
    return 0


def _crontab_of(context: Context) -> Crontab:
    """Read the file that the command names, or standard input, and no more than shows that it is too large."""
    name, has_users, most = context["FILE"], bool(context["--system"]), conversion.MAX_BYTES + 1
    if name in (None, "-"):
        if sys.stdin is None or (name is None and sys.stdin.isatty()):
            raise UsageError("give a FILE, or pipe `crontab -l` in", context.command)
        return Crontab(sys.stdin.buffer.read(most), "standard input", "", has_users)
    try:
        with open(name, "rb") as stream:
            # A pipe, as from <(crontab -l), has no name that is worth putting into those of the jobs.
            return Crontab(stream.read(most), name, Path(name).name if os.path.isfile(name) else "", has_users)
    except OSError as error:
        raise KarrError(f"{name}: {error.strerror}") from None
