"""What the README and the docs show really works."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import urllib.request

import pytest
import yaml

from karr_foundation.documents import schema
from tests.support.fleet import PATIENCE, ROOT, wait_for

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readme_session(solo):
    (solo.path / "release.yml").write_text(blocks("README.md", "yaml")[0])
    commands = [shlex.split(line, comments=True)[2:] for line in blocks("README.md", "sh")[1].splitlines()]
    results = [solo.run(*command, code=None) for command in commands]
    assert [result.returncode for result in results] == [4, 0, 0, 0, 0]
    assert results[3].stdout == "shipping app-1.10.tgz\n"


def as_a_reader_checks_it(line):
    """Shell text that runs a line of the tutorial, and holds its output against what its comment promises."""
    if not (found := re.fullmatch(r"(.*?) +# (repeat until it )?prints: (.*)", line)):
        return line
    check = f"{found[1]} | grep -F {shlex.quote(found[3])}"
    return f"until {check}; do sleep 0.1; done" if found[2] else check


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    text = "".join(blocks("docs/tutorial.md", "sh")).replace("karr-chain web\n", "karr-chain web --port 0\n")
    log = tmp_path / "log"
    with log.open("w") as output:
        words = ["bash", "-eo", "pipefail", "-c", "\n".join(map(as_a_reader_checks_it, text.splitlines()))]
        shell = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True)

    def address():
        assert shell.poll() is None, log.read_text()
        return re.search(r"^Open (\S+)\n", log.read_text(), re.MULTILINE)

    try:
        url = wait_for(address)[1]
        browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
        wait_for(lambda: b"Deploy it?" in browser.open(url, timeout=PATIENCE).read())
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGTERM)  # The worker and the page too.
        shell.wait(PATIENCE)


def test_a_sixth_field_in_front_gives_seconds(solo):
    solo.run("job", "add", "-", stdin="{name: often, schedule: '17 * * * * *', steps: [{id: x, command: 'true'}]}")
    assert {time[-3:] for time in solo.json("job", "show", "often")["next"]} == {"17Z"}


@pytest.mark.parametrize("page", ["docs/chains.md", "docs/rules.md"])
def test_the_page_shows_a_valid_chain(solo, page):
    assert solo.run("plan", "--dry-run", stdin="".join(blocks(page, "yaml"))).stderr == ""


def test_the_patching_guide_shows_the_examples_own_steps():
    _, job, reboot = map(yaml.safe_load, blocks("docs/patching.md", "yaml"))
    example = yaml.safe_load((ROOT / "examples/upgrade/chain.yml").read_text())
    assert reboot == [{k: v for k, v in step.items() if k != "if"} for step in example["steps"][0]["steps"][2:]]
    assert [step | {"steps": None} for step in job["steps"]] == [step | {"steps": None} for step in example["steps"]]


def test_the_crontab_guide(solo):
    (document,) = blocks("docs/jobs.md", "yaml")
    first_try, _, mending = (
        [shlex.split(line, comments=True)[2:] for line in block.splitlines()] for block in blocks("docs/jobs.md", "sh")
    )
    (solo.path / "report.yml").write_text(document)
    assert "42 rows in us\n" in [solo.run(*command).stdout for command in first_try]
    (solo.path / "report.yml").write_text(document.replace("rows in", "lines in"))
    for command in mending:
        solo.run(*command)
    assert "step count" not in solo.run("chain").stdout
    assert solo.run("output", "send", "--name", "report").stdout == "42 lines in us\n"


def test_the_night_guide_shows_a_valid_job(solo):
    solo.run("job", "add", "-", stdin=blocks("docs/night.md", "yaml")[1])


def test_the_python_example_of_a_job(solo):
    subprocess.run([sys.executable, "-c", blocks("docs/python-api.md", "python")[1]], cwd=solo.path, check=True)


def test_the_python_example(solo):
    subprocess.run([sys.executable, "-c", blocks("docs/python-api.md", "python")[0]], cwd=solo.path, check=True)
    assert solo.states() == {"approve": "done", "greet": "done"}


def keys_in_the_tables(text):
    """The keys of the header and of a step that open a row in their own table of docs/chains.md."""

    def first_column(heading):
        section = text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
        cells = re.findall(r"^\| (.*?) \|.*\w.*\|$", section, re.MULTILINE)
        return set(re.findall(r"`(\w+)[^`]*`", " ".join(cells)))

    return first_column("Header") | {"steps"}, first_column("Steps")  # `steps` has the whole second table.


def keys_in_the_man_page(text):
    """The header's keys are bold in the opening of THE CHAIN DOCUMENT, and a step's keys head its entries."""
    opening, *entries = text.partition(".SH THE CHAIN DOCUMENT\n")[2].partition("\n.SH ")[0].split("\n.TP\n")
    bold = " ".join(re.findall(r"^\.BR? (.*)", opening, re.MULTILINE))
    heads = " ".join(entry.partition("\n")[0] for entry in entries)
    return set(re.findall(r"\w+", bold)), set(re.findall(r"\w+", re.sub(r": \w+", "", heads)))  # Less any value.


@pytest.mark.parametrize(
    ("page", "described_keys"), [("docs/chains.md", keys_in_the_tables), ("man/page.in", keys_in_the_man_page)]
)
def test_every_key_of_a_chain_is_described(page, described_keys):
    of_the_header, of_a_step = described_keys((ROOT / page).read_text())
    assert set(schema.load("chain#/$defs/chain")["properties"]) - of_the_header <= {"$schema"}
    assert set(schema.load("chain#/$defs/step")["properties"]) - of_a_step <= {"agent", "agents"}  # Both are refused.


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), f"{page}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], page
