"""Decides which requests may see or change anything, before any page is looked at."""

import contextlib
import hashlib
import hmac
import ipaddress
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit

import flask
from flask import request
from werkzeug import Response

TOKEN_HEADER = "X-Karr-Token"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_NO_TOKEN = "This page needs its token. Open the address that `git karr-chain web` has printed."


class Guard(NamedTuple):
    """The rules of one server."""

    token: str
    hosts: Collection[str] = ()
    """The names by which it may be reached, beside localhost and plain addresses."""
    read_only: bool = False
    user_header: str | None = None

    @property
    def csrf(self) -> str:
        """The CSRF token of our forms. It is derived from the access token, and does not reveal it."""
        return hmac.new(self.token.encode(), b"forms", hashlib.sha256).hexdigest()

    @property
    def who(self) -> str | None:
        """The user name in the proxy's header, or None without --user-header."""
        if not self.user_header:
            return None
        name = request.headers.get(self.user_header, "")
        with contextlib.suppress(UnicodeError):  # WSGI reads headers as Latin-1, and proxies send UTF-8.
            name = name.encode("latin-1").decode()
        return " ".join(name.split())[:200]

    def check(self) -> Response | None:
        """Return a refusal or a redirect to send in place of the page, or None if the request may go on."""
        if not self._is_our_host(request.headers.get("Host", "")):
            return _refusal("This server does not go by that name. If it should, start it with --allow-host NAME.")
        if self._is_from_elsewhere():
            return _refusal("A request from another site is refused.")
        if request.method == "GET" and _same(request.args.get("token", ""), self.token):
            return self._with_cookie()
        if not any(
            _same(given or "", self.token)
            for given in (request.cookies.get(self.cookie), request.headers.get(TOKEN_HEADER))
        ):
            refusal = _refusal(_NO_TOKEN)
            refusal.headers["X-Karr-Needs"] = "token"  # An open page then says that it needs the new link.
            return refusal
        if request.method in ("GET", "HEAD"):
            return None
        if self.read_only:
            return _refusal("This server is read-only.")
        if not _same(request.form.get("csrf", ""), self.csrf):
            return _refusal("This form is not one of this server's. Load the page again.")
        return _refusal(f"The proxy has not said who you are, in {self.user_header}.") if self.who == "" else None

    def seal(self, response: Response) -> Response:
        """Add the headers that keep other sites, caches and inline script out."""
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @property
    def cookie(self) -> str:
        return f"karr-chain-{self.csrf[:8]}"  # Browsers share cookies between ports, so each server has its own.

    def _is_our_host(self, host: str) -> bool:
        """Say whether a Host header means us. Any IP address passes, since DNS rebinding needs a host name."""
        try:
            name = _without_port(host)
            return name in ("localhost", *map(_without_port, self.hosts)) or bool(ipaddress.ip_address(name))
        except ValueError:
            return False

    def _is_from_elsewhere(self) -> bool:
        """Say whether the request is cross-site. Following a link is fine, as the other site cannot read the page."""
        headers = request.headers
        is_link = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
        if headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not is_link:
            return True
        if "Origin" not in headers:
            return False
        origin, host = headers["Origin"].partition("://")[2].lower(), headers.get("Host", "").lower()
        allowed = [*map(str.lower, self.hosts)]
        has_lost_its_port = host in allowed and origin.rpartition(":")[0] == host  # Many proxies pass on only the name.
        return origin not in (host, *allowed) and not has_lost_its_port

    def _with_cookie(self) -> Response:
        rest = urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"])
        response = flask.redirect("/" + quote(request.path.lstrip("/")) + (f"?{rest}" if rest else ""), 303)
        response.set_cookie(self.cookie, self.token, max_age=30 * 86400, httponly=True, samesite="Lax")
        return response


def guard() -> Guard:
    """Return the rules of the application that is serving this request."""
    found: Guard = flask.current_app.extensions["guard"]
    return found


def _without_port(host: str) -> str:
    return urlsplit(f"//{host}").hostname or host.lower()


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def _refusal(text: str) -> Response:
    return flask.Response(f"{text}\n", 403, mimetype="text/plain")
