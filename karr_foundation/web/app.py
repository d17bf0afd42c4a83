"""Puts the guard, the pages and the actions together, and serves them."""

import socket
import time
from collections.abc import Callable
from typing import Any

import flask
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from .. import __version__
from ..errors import KarrError
from ..model import stamps
from ..model.words import listed, plural, printed
from ..views.chains import state_word
from . import actions, links, pages
from .guard import Guard
from .viewer import PULL_EVERY, Viewer

_MOST_BYTES = 2**20


def create(viewer: Viewer, guard: Guard) -> flask.Flask:
    """Return the application. Its templates escape all text, and nothing is ever marked as safe."""
    app = flask.Flask(__package__)
    app.config.update(MAX_CONTENT_LENGTH=_MOST_BYTES)
    app.extensions.update(viewer=viewer, guard=guard)
    app.before_request(guard.check)
    app.after_request(guard.seal)
    app.register_blueprint(pages.pages)
    app.register_blueprint(actions.actions)
    app.register_error_handler(KarrError, lambda error: _problem("That did not work", str(error), 409))
    app.register_error_handler(HTTPException, lambda error: _problem(error.name, error.description, error.code))
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.finalize = _as_text
    app.jinja_env.filters.update(
        ago=_ago, span=stamps.took, listed=listed, plural=plural, word=state_word, printed=_printed
    )
    app.jinja_env.globals.update(links=links, guard=guard, viewer=viewer, every=PULL_EVERY, version=__version__)
    return app


def serve(app: flask.Flask, address: str, port: int, listening: Callable[[int], None]) -> None:
    """Serve for ever. `listening` gets the port, once connections are taken."""
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        raise KarrError(f"cannot listen on {address}, port {port}: {error.strerror}; see --port") from None
    server = create_server(app, sockets=[listener], threads=16, max_request_body_size=_MOST_BYTES, ident="")
    listening(listener.getsockname()[1])
    server.run()


def _problem(title: str, text: str, code: int) -> tuple[str, int]:
    return flask.render_template("problem.html", title=title, text=text), code


def _as_text(value: Any) -> Any:
    """Print nothing for None, and replace lone surrogates, which a path or a stored text may contain."""
    if type(value) is str and not value.isascii():
        return value.encode(errors="replace").decode()
    return "" if value is None else value


def _ago(when: str | float | None) -> str:
    moment = stamps.seconds(when) if isinstance(when, str) else when
    if moment is None:
        return ""
    seconds = int(time.time() - moment)
    length = stamps.span(abs(seconds) if abs(seconds) < 60 else abs(seconds) // 60 * 60)
    return f"in {length}" if seconds < -1 else "just now" if seconds < 5 else f"{length} ago"


def _printed(output: str) -> str:
    return "\n".join(map(printed, output.split("\n")))
