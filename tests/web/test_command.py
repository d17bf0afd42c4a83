"""The command `web`, and the core's independence of the extra."""

import socket
import subprocess
import sys

from tests.support.command_line import call

EXTRA = ("flask", "waitress", "werkzeug", "jinja2")
IMPORT_THE_CORE = """
import importlib, pathlib, sys, karr_foundation
root = pathlib.Path(karr_foundation.__file__).parent
for parts in (path.relative_to(root).with_suffix("").parts for path in root.rglob("[a-z]*.py")):
    if parts[0] != "web":
        importlib.import_module(".".join(("karr_foundation", *parts)))
print(*sys.modules)
"""


def test_the_core_imports_nothing_of_the_extra():
    done = subprocess.run([sys.executable, "-c", IMPORT_THE_CORE], capture_output=True, text=True, check=True)
    assert {"karr_foundation.cli.web", *EXTRA} & set(done.stdout.split()) == {"karr_foundation.cli.web"}


def test_without_the_extra_it_says_how_to_install_it(solo, monkeypatch):
    for name in EXTRA:
        monkeypatch.setitem(sys.modules, name, None)
    assert "pip install '.[web]'" in call(solo, "web", code=1).stderr


def test_a_taken_port_and_a_weak_token_are_explained(solo):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "cannot listen" in call(solo, "web", "--port", port, code=1).stderr
        solo.env["KARR_WEB_TOKEN"] = "short"
        assert "at least 20 characters" in call(solo, "web", "--port", port, code=1).stderr


def test_a_user_header_that_would_never_arrive_is_refused_at_the_start(solo):
    assert "drops any header with `_`" in call(solo, "web", "--user-header", "Remote_User", code=2).stderr
    assert "no header's name" in call(solo, "web", "--user-header", "X-User:", code=2).stderr
