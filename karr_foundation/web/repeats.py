"""Makes a form that is sent twice, as by a double tap, count once."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any

import flask
from flask import request
from werkzeug import Response

from ..recent import Recent
from .guard import guard


class Repeats:
    """Remembers where each of the last forms has led. Every form has a random field `once`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._turns: Recent[Hashable, threading.Lock] = Recent(1000)
        self._locations: Recent[Hashable, str] = Recent(1000)

    def carry_out(self, key: Hashable, action: Callable[[], Response]) -> Response:
        """Run the action, unless it has worked under that key. A repeat waits for the one that is under way."""
        with self._lock:
            self._turns.add({key: (turn := self._turns.get(key) or threading.Lock())})
        with turn:
            if location := self._locations.get(key):
                return flask.redirect(location, 303)
            if (response := action()).status_code == 303:
                self._locations.add({key: response.location})
            return response


def once(route: Callable[..., Response]) -> Callable[..., Response]:
    """Make a route answer a repeated form as it has answered the first."""

    @functools.wraps(route)
    def answer(**values: Any) -> Response:
        if not request.form.get("once"):
            return route(**values)
        repeats: Repeats = flask.current_app.extensions["repeats"]
        key = guard().who, request.path, request.form["once"][:24], hash(tuple(request.form.items(multi=True)))
        return repeats.carry_out(key, lambda: route(**values))

    return answer
