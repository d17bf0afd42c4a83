"""What the README and the docs show really works."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
import yaml

from karr_foundation.documents import schema
from tests.support.fleet import PATIENCE, ROOT, wait_for
from tests.support.shared_output import OUTPUT, full, reachable, stored_in

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/**/*.md"))]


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


@pytest.mark.parametrize("place", ["document", "source"])
def test_the_steps_for_a_leaked_value_leave_no_copy_of_it(fleet, a, b, team, place):
    def holders():
        return [
            repository.path.name
            for repository in (a, b, fleet.remote)
            if b"hunter2" in subprocess.check_output(everything, cwd=repository.path, timeout=PATIENCE)
        ]

    def store(word):
        team.jobs(leak=f"echo {word}" if place == "document" else "./work", other="true")
        team.program("work", word)
        team.release(a) if place == "source" else a.run("job", "add", team.folder / "jobs.yml")

    everything = ["git", "cat-file", "--batch-all-objects", "--batch"]
    store("hunter2")
    for name in ("leak", "other"):
        b.run("job", "start", name)
    b.tick()
    a.tick()
    assert len(holders()) == 3
    store("mended")
    a.run("clear", "--name", "other")
    a.run("clear", "--name", "leak", "--forget")
    for clone in (a, b):
        subprocess.run(["sh", "-ec", blocks("docs/secrets.md", "sh")[-1]], cwd=clone.path, check=True, timeout=PATIENCE)
    fleet.remote.git("gc", "--quiet", "--prune=now")
    assert holders() == [] and not list(fleet.root.glob("*/.git/karr-chain/sources/*/*"))
    b.run("job", "start", "leak")
    assert a.tick().stderr == "" and a.states("leak") == {"run": "done"}


def test_the_steps_for_a_leaked_value_reach_shared_output(fleet, a, b):
    def holders():
        stores = {"a": stored_in(a), "b": stored_in(b), "remote": reachable(fleet.remote, "refs/")}
        return [name for name, content in stores.items() if b"hunter2" in content]

    a.configure(machine="web")
    a.plan(full("x", "echo hunter$((1 + 1)); seq 9000"), name="leak")
    a.plan(full("x", "seq 8000"), name="other")
    a.tick()
    assert "hunter2" in b.run("output", "x", "--name", "leak").stdout and len(holders()) == 3
    a.run("clear", "--name", "leak", "--forget")
    for clone in (a, b):
        run_lines(clone, blocks("docs/secrets.md", "sh")[-1])
    fleet.remote.git("gc", "--quiet", "--prune=now")
    assert holders() == [] and "hunter2" not in fleet.remote.git("cat-file", "--batch-all-objects", "--batch")
    assert b.run("output", "x", "--name", "other").stdout.startswith("1\n2\n")


def test_shared_output_moves_with_the_hub(fleet, a, b):
    a.configure(machine="web")
    a.plan(full("x", "seq 9000"))
    a.tick()
    new = fleet.bare("new.git")
    (moving,) = (block for block in blocks("docs/fleet.md", "sh") if "NEW_URL" in block)
    run_lines(b, moving.replace("NEW_URL", str(new.path)))
    for clone in (a, b):
        clone.git("remote", "set-url", "origin", new.path)
    a.plan(full("x", "seq 8000"), name="later")
    assert a.tick().stderr == "" and b"\n9000\n" in reachable(new) and not b.refs(OUTPUT)


def test_a_sixth_field_in_front_gives_seconds(solo):
    solo.run("job", "add", "-", stdin="{name: often, schedule: '17 * * * * *', steps: [{id: x, command: 'true'}]}")
    assert {time[-3:] for time in solo.json("job", "show", "often")["next"]} == {"17Z"}


CHAIN_EXAMPLES = {
    f"{page.relative_to(ROOT)}-{number}": example
    for page in (ROOT / "docs/chains.md", *sorted(ROOT.glob("docs/chains/*.md")), ROOT / "docs/rules.md")
    for number, example in enumerate(blocks(page, "yaml"), 1)
}


@pytest.mark.parametrize("example", CHAIN_EXAMPLES.values(), ids=CHAIN_EXAMPLES)
def test_the_page_shows_a_valid_chain(solo, example):
    solo.run("job", "add", "-", stdin="{name: restore, params: {STAGE: null, SIZE: null}, command: x}")  # It is called.
    (Path.home() / "src/webapp").mkdir(parents=True)  # An agent works there.
    warnings = solo.run("plan", "--dry-run", stdin=example).stderr.splitlines()
    assert [line.endswith("add --sign") for line in warnings] == [True] * example.count("approvers:"), warnings


def test_the_patching_guide_shows_the_examples_own_steps():
    _, job, reboot = map(yaml.safe_load, blocks("docs/patching.md", "yaml"))
    example = yaml.safe_load((ROOT / "examples/upgrade/chain.yml").read_text())
    assert reboot == [{k: v for k, v in step.items() if k != "if"} for step in example["steps"][0]["steps"][2:]]
    assert [step | {"steps": None} for step in job["steps"]] == [step | {"steps": None} for step in example["steps"]]


def run_lines(machine, text):
    """Run a block of a guide as a reader would, and return what it prints."""
    environment = {**os.environ, **machine.env}
    words = ["bash", "-ec", text.replace("$ git ", "git ")]
    return subprocess.run(
        words, cwd=machine.path, env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def test_the_guide_to_jobs(fleet, solo):
    (jobs, follow), (program,) = blocks("docs/jobs.md", "yaml"), blocks("docs/jobs.md", "bash")
    first_try, _, mending = blocks("docs/jobs.md", "sh")
    (folder := solo.path / "ops/bin").mkdir(parents=True)
    (folder / "../jobs.yml").write_text(jobs)
    (folder / "send").write_text(program)
    assert "\n42 rows in us\n" in run_lines(solo, first_try)

    (folder / "send").write_text(program + "exit 1\n")
    check, sync = blocks("docs/jobs.md", "console")
    assert "+exit 1\n" in run_lines(solo, f"git commit -qam Break\n{check}")
    assert "send (shell): failed" in run_lines(solo, f"{sync}git karr-chain job start report; git karr-chain chain")
    (folder / "send").write_text(program.replace("rows in", "lines in"))
    run_lines(solo, mending)
    assert "step count" not in solo.run("chain").stdout
    assert solo.run("output", "send", "--name", "report").stdout == "42 lines in eu\n"

    solo.configure(machine="admin1")
    (folder / "../follow.yml").write_text(follow)
    run_lines(solo, f"git add ops; git commit -qm Follow; git clone -q . ~/team\n{sync}")
    run_lines(
        solo, "git rm -q ops/jobs.yml; git commit -qm Remove; git karr-chain job start follow; git karr-chain chain"
    )
    assert [job["name"] for job in solo.json("job", "list")] == ["follow"]


def test_the_example_folder_of_jobs_and_the_commands_of_its_workflow(fleet, a, b):
    example = ROOT / "examples/jobs-in-git"
    shutil.copytree(example / "ops", a.path / "ops")
    assert "% used\n" in run_lines(a, blocks(example / "README.md", "sh")[0])
    steps = yaml.safe_load((example / "workflow.yml").read_text())["jobs"]["jobs"]["steps"]
    commands = {step.get("name"): step.get("run") for step in steps}
    a.env["ACTOR"] = "merger"
    run_lines(a, "sed -i s/deploying/shipping/ ops/bin/deploy && git commit -qam Change")
    assert "Would sync" in run_lines(a, commands["check"]) and "Synced" in run_lines(a, commands["sync"])
    b.configure(labels=["prod"])
    b.run("job", "start", "deploy-prod")
    b.tick()
    assert re.fullmatch(r"shipping [0-9.]+ to prod\n", a.run("output", "go", "--name", "deploy-prod").stdout)
    assert b.json("audit")[1]["by"].startswith("merger")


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
