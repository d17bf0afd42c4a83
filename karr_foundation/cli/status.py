"""The command `status`. It imports its report only while it waits for the remote, since people poll it."""

from . import on_machine
from .context import Context


def status(context: Context) -> int:
    max_age = context.seconds("--max-age")
    with context.hub.repository.importing_meanwhile(f"{__package__}.chains"):
        context, is_fresh = on_machine.refreshed(context, or_all=context["--chain"] is None)
    from . import chains

    health = chains.judge(context, max_age)
    if not context["--check"] and max_age is None:
        return 0
    return chains.EXIT_CODES[health] if is_fresh else 1
