"""The web page: as an application in this process, and as the program on a loopback port."""

import json
import select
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


def serve(machine, *options):
    """Start `web` on a free port, and return what it printed. It is ended with the test."""
    process = machine.start("web", "--port", 0, "--json", *options)
    assert select.select([process.stdout], [], [], PATIENCE)[0]
    printed = ""
    while not printed.rstrip().endswith("}"):
        assert (line := process.stdout.readline()), process.stderr.read()
        printed += line
    return json.loads(printed)


class Page(HTMLParser):
    """A response as a browser would read it."""

    def __init__(self, response):
        super().__init__()
        self.elements = []
        """The (tag, attributes) of each, in order."""
        self.forms = {}
        """The hidden fields of each form, by its action."""
        self._texts = []
        self.feed(response.text)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, attributes := dict(attrs)))
        if tag == "form":
            self._fields = self.forms[attributes["action"]] = {}
        elif attributes.get("type") == "hidden":
            self._fields.setdefault(attributes["name"], []).append(attributes["value"])

    def handle_data(self, data):
        self._texts.append(data)

    def all(self, tag, of_class=None):
        """The attributes of each such element."""
        found = [attributes for name, attributes in self.elements if name == tag]
        return [one for one in found if of_class in (None, *one.get("class", "").split())]

    @property
    def links(self):
        """The addresses of the other pages that this one links to. A link with a `type` leads to no page."""
        return [link["href"] for link in self.all("a") if link["href"].startswith("/") and "type" not in link]


class Site:
    """The application on a machine's clone, with these `Guard` rules. It fetches only after `viewer.start()`."""

    def __init__(self, machine, **rules):
        self.warnings = []
        self._hub = Hub(Git(machine.path), self.warnings.append)
        self.viewer = Viewer(MachineContext(self._hub, config.load(machine.env.get("KARR_CONFIG"))))
        self.guard = Guard(TOKEN, **rules)
        self.app = app.create(self.viewer, self.guard)
        self.app.testing = True
        self.client = self.app.test_client()
        self.client.environ_base["HTTP_" + TOKEN_HEADER.upper().replace("-", "_")] = TOKEN

    def get(self, address, code=200):
        response = self.client.get(address)
        assert response.status_code == code, (address, Page(response).text)
        return Page(response)

    def send(self, page, action, code=303, headers=None, **fields):
        """Submit one of the page's forms."""
        response = self.client.post(action, data=page.forms[action] | fields, headers=headers)
        assert response.status_code == code, Page(response).text
        return Page(response)

    def order(self, address, **options):
        """Open a confirmation, and say yes."""
        return self.send(self.get(address), address.partition("?")[0], **options)

    def crawl(self):
        """Every page that links lead to from the home page, by address. Each must be there."""
        pages, waiting = {}, ["/"]
        while waiting:
            if (address := waiting.pop()) not in pages:
                pages[address] = self.get(address)
                waiting += pages[address].links
        return pages

    def close(self):
        self.viewer.close()
        self._hub.close()
