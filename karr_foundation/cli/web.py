"""The command `web`."""

import importlib.util
import os
import re
import secrets

from ..errors import KarrError
from ..machine.config import host_name
from .arguments import UsageError
from .context import Context

_USUAL_PORT = 8470
_LOOPBACK = "127.0.0.1"


def web(context: Context) -> int:
    context.actor.check_allowed(context.command)
    port, address = context.number("--port"), context["--listen"] or _LOOPBACK
    if (port or 0) > 65535:
        raise UsageError("--port takes a number up to 65535", context.command)
    if (header := context["--user-header"]) is not None and not re.fullmatch("[A-Za-z0-9-]+", header):
        why = "the server drops any header with `_` in its name" if "_" in header else "that is no header's name"
        raise UsageError(f"--user-header cannot be {header!r}: {why}. Use one such as X-Remote-User", context.command)
    token = os.environ.get("KARR_WEB_TOKEN") or secrets.token_urlsafe(24)
    if not re.fullmatch("[A-Za-z0-9_-]{20,200}", token):
        raise KarrError("$KARR_WEB_TOKEN must have at least 20 characters, all letters, digits, - and _")
    if not all(map(importlib.util.find_spec, ("flask", "waitress"))):
        raise KarrError(
            "the web page needs the extra karr-foundation[web]; in a clone of the project: pip install '.[web]'"
        )
    from ..web import app  # These need the extra.
    from ..web.guard import Guard
    from ..web.viewer import Viewer

    is_open = address in ("0.0.0.0", "::")
    hosts = [*context.items("--allow-host"), host_name() if is_open else address]
    shown = host_name() if is_open else f"[{address}]" if ":" in address else address

    def listening(bound: int) -> None:
        url = f"http://{shown}:{bound}/?token={token}"
        if context.json:
            context.terminal.json({"url": url, "port": bound, "token": token})
        else:
            context.terminal.line(f"Open {url}")
        if address not in (_LOOPBACK, "::1", "localhost"):
            context.warn("the page and its token travel unencrypted; beyond a network that you trust, use a TLS proxy")

    viewer = Viewer(context.machine)
    viewer.warm_up()
    try:
        guard = Guard(token, hosts, context["--read-only"], header)
        app.serve(app.create(viewer, guard), address, _USUAL_PORT if port is None else port, listening)
    finally:
        viewer.close()
    return 0
