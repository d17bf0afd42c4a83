"""The project as a user gets it: installed outside the checkout, with its manual and its demo."""

import contextlib
import http.client
import json
import os
import re
import select
import shutil
import subprocess
import sys

import pytest

from tests.support.fleet import BARE_PATH, PATIENCE, ROOT, Repository
from tests.support.released import make_venv_with_our_dependencies

SHIPPED = ["setup.cfg", "pyproject.toml", "README.md", "karr_foundation", "schemas", "man"]


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_that_it_serves_its_page(machine):
    server = machine.start("web", "--port", 0, "--json")
    printed = ""
    while not printed.rstrip().endswith("}"):
        assert select.select([server.stdout], [], [], PATIENCE)[0]
        chunk = os.read(server.stdout.fileno(), 4096)
        assert chunk, server.stderr.read()
        printed += chunk.decode()
    address = json.loads(printed)

    def get(path):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", address["port"], timeout=PATIENCE)) as link:
            link.request("GET", path, headers={"X-Karr-Token": address["token"]})
            response = link.getresponse()
            assert response.status == 200
            return response.read().decode()

    linked = {path.partition("?")[0] for path in re.findall(r'(?:href|src)="(/static/.*?)"', get("/"))}
    in_source = {f"/static/{path.name}" for path in (ROOT / "karr_foundation/web/static").iterdir()}
    assert linked and linked <= in_source and all(map(get, in_source))


@pytest.fixture
def source(tmp_path):
    copy = tmp_path / "source"
    copy.mkdir()
    for name in SHIPPED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, copy)
    return copy


@pytest.mark.parametrize("way", ["wheel", "git URL"])
def test_an_installed_copy_runs_a_chain_and_opens_its_manual(way, source, tmp_path, solo, monkeypatch):
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    if way == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, source)
        [package] = tmp_path.glob("*.whl")
    else:
        for command in (["init"], ["add", "."], ["commit", "-m", "Release"]):
            Repository(source).git(*command)
        package = f"git+file://{source}"
    venv = tmp_path / "a venv"
    make_venv_with_our_dependencies(venv)
    run(venv / "bin/python", *pip[1:], "install", *offline, "--ignore-installed", package)
    shutil.rmtree(source)
    monkeypatch.setenv("PATH", f"{venv}/bin:{BARE_PATH}")

    origin = run(venv / "bin/python", "-c", "import karr_foundation as k; print(k.__file__)")
    assert origin.startswith(str(venv))
    chain = "- {id: hello, kind: shell, command: echo hi > greeting}"
    run("git", "karr-chain", "run", "-", input=chain, cwd=solo.path)
    assert (solo.path / "greeting").read_text() == "hi\n"
    assert "1 done" in run("karr-foundation", "status", "--check", cwd=solo.path)
    if way == "wheel":
        solo.program = venv / "bin/git-karr-chain"
        check_that_it_serves_its_page(solo)
    assert (venv / "share/man/man1/git-karr-chain.1").exists()
    if not shutil.which("man"):
        pytest.skip("man is not installed")
    monkeypatch.delenv("MANPATH", raising=False)
    assert "EXIT STATUS" in run("git", "karr-chain", "--help", env={**os.environ, "MANPAGER": "cat"})


def test_the_man_page_is_in_step_with_the_usage_texts():
    made = run(sys.executable, ROOT / "man/page.py")
    assert made == (ROOT / "man/git-karr-chain.1").read_text(), "run: python man/page.py > man/git-karr-chain.1"


@pytest.mark.slow
def test_the_demo_has_workers_deploy_on_both_web_servers():
    shown = run(ROOT / "bin/demo")
    assert re.findall(r"^(\w+) +alive", shown, re.MULTILINE) == ["builder", "web1", "web2"]
    assert sorted(re.findall(r"^(\w+): done\n  <h1>Version 2</h1>$", shown, re.MULTILINE)) == ["web1", "web2"]
