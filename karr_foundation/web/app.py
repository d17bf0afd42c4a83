"""Puts the guard, the pages and the actions together, and serves them."""

import socket
from collections.abc import Callable
from typing import Any

import flask
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from .. import __version__
from ..errors import KarrError
from ..model import stamps
from ..model.card_names import card_item, short_card
from ..model.words import listed, plural, storable
from . import actions, charts, freshness, links, times
from .guard import Guard
from .logs import ansi
from .pages import audit, cards, home, jobs, machines, questions, runs, steps
from .repeats import Repeats
from .viewer import PULL_EVERY, Viewer

_MOST_BYTES = 2**20


def create(viewer: Viewer, guard: Guard) -> flask.Flask:
    """Return the application. Its templates escape all text, and nothing is ever marked as safe."""
    app = flask.Flask(__package__)
    app.config.update(MAX_CONTENT_LENGTH=_MOST_BYTES, SECRET_KEY=guard.token, SESSION_COOKIE_SAMESITE="Lax")
    app.config.update(SESSION_COOKIE_NAME=f"{guard.cookie}-warnings")
    app.extensions.update(viewer=viewer, guard=guard, repeats=Repeats())
    app.before_request(guard.check)
    app.before_request(lambda: _pull_for_request(viewer))
    app.after_request(guard.seal)
    for subject in (home, questions, runs, steps, jobs, machines, cards, audit):
        app.register_blueprint(subject.pages)
    app.register_blueprint(actions.actions)
    app.register_error_handler(KarrError, lambda error: _problem("That did not work", str(error), 409))
    app.register_error_handler(413, lambda error: ("That form is too large.\n", 413))
    app.register_error_handler(HTTPException, lambda error: _problem(error.name, error.description, error.code))
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.finalize = _as_text
    filters, names = app.jinja_env.filters, app.jinja_env.globals
    filters.update(span=stamps.took, listed=listed, plural=plural, printed=_printed, sentence=_sentence)
    filters.update(ago=times.ago, local=times.local, day=times.day, clock=times.clock, timed=times.with_local_times)
    filters.update(visible=ansi.visible, ticks=charts.ticks, short_card=short_card)
    names.update(links=links, guard=guard, freshness=freshness, zone=times.readers_zone, every=PULL_EVERY)
    names.update(new_token=stamps.token, card_item=card_item, version=__version__)
    return app


def serve(app: flask.Flask, address: str, port: int, listening: Callable[[int], None]) -> None:
    """Serve for ever. `listening` gets the port, once connections are taken."""
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        raise KarrError(f"cannot listen on {address}, port {port}: {error.strerror}; see --port") from None
    for name in app.jinja_env.list_templates():  # The first reader need not wait for them to be compiled.
        app.jinja_env.get_template(name)
    server = create_server(app, sockets=[listener], threads=16, max_request_body_size=_MOST_BYTES, ident="")
    listening(listener.getsockname()[1])
    server.run()


def _pull_for_request(viewer: Viewer) -> None:
    """Renew the view. An address that means "the latest run" is about to be pinned to one, so it must not lag."""
    request = flask.request
    if request.endpoint != "static":
        viewer.pull(at_once=request.blueprint in ("runs", "steps") and "id" not in request.args)


def _problem(title: str, text: str, code: int) -> tuple[str, int]:
    may_come = code == 404 and flask.request.method == "GET"
    return flask.render_template("problem.html", title=title, text=text, may_come=may_come), code


def _as_text(value: Any) -> Any:
    """Print nothing for None, and replace lone surrogates, which a path or a stored text may contain."""
    if type(value) is str and not value.isascii():
        return storable(value)
    return "" if value is None else value


def _printed(output: str | None) -> str:
    """Return a command's or an agent's text without its escape codes."""
    return ansi.visible(ansi.plain(output or ""))


def _sentence(message: str | None) -> str:
    """Return one of our messages as a sentence, with its times in the reader's zone."""
    text = times.with_local_times(message)
    return text[:1].upper() + text[1:] + ("." if text[-1:].isalnum() and "git karr-chain" not in text else "")
