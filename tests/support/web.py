"""The web page: as an application in this process, and as the program on a loopback port."""

import json
import select
import time
from html.parser import HTMLParser

from karr_foundation import Git
from karr_foundation.execution.context import MachineContext
from karr_foundation.hub.hub import Hub
from karr_foundation.machine import config
from karr_foundation.web import app
from karr_foundation.web.guard import TOKEN_HEADER, Guard
from karr_foundation.web.viewer import Viewer
from tests.support.fleet import PATIENCE

TOKEN = "a-token-for-the-tests-only"


def serve(machine, *options, port=0):
    """Start `web`, and return what it printed, with its `process`. It is ended with the test."""
    process = machine.start("web", "--port", port, "--json", *options)
    assert select.select([process.stdout], [], [], PATIENCE)[0]
    printed = ""
    while not printed.rstrip().endswith("}"):
        assert (line := process.stdout.readline()), process.stderr.read()
        printed += line
    return json.loads(printed) | {"process": process}


class Page(HTMLParser):
    """A response as a browser would read it."""

    def __init__(self, response):
        super().__init__()
        self.elements = []
        """The (tag, attributes) of each, in order."""
        self.forms = {}
        """The hidden fields of each form that changes something, by its action."""
        self.address = response.request.full_path.rstrip("?")
        self._texts, self._fields = [], {}
        self.feed(response.text)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, attributes := dict(attrs)))
        if tag == "form":
            self._fields = {}
            self.forms |= {attributes["action"]: self._fields} if attributes.get("method") == "post" else {}
        elif attributes.get("type") == "hidden":
            self._fields.setdefault(attributes["name"], []).append(attributes["value"])

    def handle_data(self, data):
        self._texts.append(data)

    def all(self, tag, of_class=None):
        """The attributes of each such element."""
        found = [attributes for name, attributes in self.elements if name == tag]
        return [one for one in found if of_class in (None, *one.get("class", "").split())]

    def link(self, *parts):
        """The one address among the links that has all these parts."""
        (found,) = {link for link in self.links if all(part in link for part in parts)}
        return found

    @property
    def links(self):
        """The addresses of the other pages that this one links to. A link with a `type` leads to no page."""
        return [link["href"] for link in self.all("a") if link["href"].startswith("/") and "type" not in link]


class Site:
    """The application on a machine's clone, with these `Guard` rules."""

    def __init__(self, machine, **rules):
        self.warnings = []
        self._hub = Hub(Git(machine.path), self.warnings.append)
        self.viewer = Viewer(MachineContext(self._hub, config.load(machine.env.get("KARR_CONFIG"))))
        self.guard = Guard(TOKEN, **rules)
        self.app = app.create(self.viewer, self.guard)
        self.app.testing = True
        self.client = self.another_client()

    def another_client(self):
        client = self.app.test_client()
        client.environ_base["HTTP_" + TOKEN_HEADER.upper().replace("-", "_")] = TOKEN
        return client

    def get(self, address, code=200, headers=None):
        response = self.client.get(address, headers=headers, follow_redirects=True)
        assert response.status_code == code, (address, Page(response).text)
        return Page(response)

    def showing(self, address, words):
        """Ask for a page until it has these words, as an open page would while something is being fetched."""
        limit = time.monotonic() + PATIENCE
        while words not in (page := Page(self.client.get(address, follow_redirects=True))).text:
            assert time.monotonic() < limit, f"{address} never showed {words!r}: {page.text[:3000]}"
            time.sleep(0.1)
        return page

    def send(self, page, action, code=303, headers=None, **fields):
        """Submit one of the page's forms."""
        response = self.client.post(action, data=page.forms[action] | fields, headers=headers)
        assert response.status_code == code, Page(response).text
        return Page(response)

    def order(self, address, **options):
        """Open a confirmation, and say yes."""
        return self.send(self.get(address), address.partition("?")[0], **options)

    def crawl(self):
        """Every page that links lead to from the home page, by address. Each must be there.

        A page of a name's latest run is also listed under its address without the id.
        """
        pages, waiting = {}, ["/"]
        while waiting:
            if (address := waiting.pop().partition("#")[0]) not in pages:
                pages[address] = self.get(address)
                waiting += pages[address].links
        latest = {at: page for at, page in pages.items() if "&" not in at and "earlier run" not in page.text}
        return {address.partition("?id=")[0]: page for address, page in latest.items()} | pages

    def close(self):
        self.viewer.close()
        self._hub.close()
