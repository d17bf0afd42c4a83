"""Each stored key is changed, added and removed in turn. Either the machine refuses, or the manual lists the key."""

import json
import re

import pytest
import yaml

from karr_foundation.documents import checking, schema
from tests.support.command_line import call
from tests.support.fleet import HUB, ROOT, shell
from tests.support.library import tick
from tests.support.servers import sign_with_new_key

THEN = "2031-01-01T00:00:00Z"
SOURCE = {"tree": "e" * 40, "commit": "e" * 40}
REMOVED = object()


def each(keys, *values):
    return dict.fromkeys(keys.split(), values)


# What a pusher writes under each key. The schemas allow all of it, so no value is refused for its form alone.
FORGED = {
    "header": {
        **each("id", "20310101T000000Z-abcdef", "$(evil)"),
        **each("format unfolded_format steps step_count sequence", 1, 2, 3),
        **each("params", {"PATH": "/evil"}, {"MODE": "evil"}),
        **each("created scheduled", THEN),
        **each("by note planner token paused signature name x-unknown", "evil"),
        **each("trigger", "evil", "plan", "coordinator", "manual", "schedule"),
        **each("keep deadline cancel_after revision revised replans", 7),
        **each("timezone", "Asia/Tokyo", "$(evil)"),
        **each("out_of_time", True),
        **each("folded", {"pending": 0, "running": 0, "done": 1, "failed": 0, "stale": 0}),
        **each("job", {"document": "steps: []", "signature": "evil"}),
        **each("limits", {"concurrent": 7}),
        **each("source", SOURCE),
        **each("left_files", {"evil": ["evil"]}),
        **each("start", {"number": 7, "token": "$(evil)", "params": {"MODE": "evil"}}),
    },
    "step": {
        **each("id command script job repo verify machine note agent chain x-unknown", "evil"),
        **each("stale_reason cancel asked setup", "evil"),
        **each("needs protect runs_on expect agents claim_names approvers", ["evil"]),
        **each("if precheck", "MODE == evil"),
        **each("start_within timeout retries retry_delay retry_max_delay grace fix_rounds", 7),
        **each("attempts failures losses unfinished revision errors", 7),
        **each("may_fail rerun_if_lost share_output worktree holds_place needs_all in_source allow_empty", True),
        **each("expires started finished not_before stale_at", THEN),
        **each("past_attempts", [{"attempt": 1, "output": "evil"}]),
        **each("ask", {"question": "Evil?"}),
        **each("ticket", "7"),
        **each("when", "always"),
        **each("env params", {"PATH": "/evil"}),
        **each("lock", "exclusive"),
        **each("kind", "question"),
        **each("on_stall", "plan"),
        **each("pool", {"name": "evil"}),
        **each("member", {"group": "g", "item": "evil", "place": 1}),
        **each("group", {"items": ["evil"]}),
        **each("state", "done", "failed"),
        **each("runs", [{"at": THEN, "verdict": "evil"}]),
        **each("work", {"phase": "verify", "where": "/evil", "branch": "evil", "commit": "e" * 40}),
        **each("call", {"number": 7, "token": "evil"}),
        **each("claim", {"token": "evil", "agent": "evil"}),
        **each("result", {"outputs": {"path": "/evil"}}, {"held_by": "evil"}, {"kept": {"command": "evil"}}),
        **each("format2", {"env": {"PATH": "/evil"}}, {"command": "evil"}),
    },
    "job": {
        **each("name by token signature paused set x-unknown", "evil"),
        **each("source", SOURCE),
        **each("document", "{name: job, steps: [{id: x, command: 'true'}]}"),
        **each("added", THEN),
        **each("sequence catch_up", 7),
        **each("expressions", ["0 0 29 2 *"]),
        **each("timezone", "Asia/Tokyo"),
        **each("overlap", "wait"),
        **each("each_machine", ["evil"]),
        **each("requests", [{"id": "evil", "action": "start", "machines": ["evil"], "made": 1, "expires": 2}]),
        **each("handled", [[1, 2]]),
        **each("passed_over", [{"why": "missed", "first": 1, "last": 2, "times": 1}]),
        **each("waiting", True),
        **each("format", 3),
        **each("format3", {"overlap": "wait"}, {"document": "evil"}),
        **each("blocked", "evil"),
        **each("queue", {"count": 7, "past": [{"number": 7, "token": "$(evil)", "params": {"MODE": "evil"}}]}),
        **each("lineage", {"origin": "$(evil)", "writes": 7}),
        **each("results", {"success": {"id": "$(evil)", "state": "done", "trigger": "manual"}}, "evil"),
    },
}


class TimesAsText(yaml.SafeLoader):
    """Reads a stored document as the product does, to which a timestamp is text."""


TimesAsText.add_constructor("tag:yaml.org,2002:timestamp", yaml.SafeLoader.construct_scalar)


def listed_in_the_manual(*rows):
    """The keys in these rows of the table of what a signature leaves open."""
    text = (ROOT / "docs/guarantees.md").read_text()
    cells = [cell for row in rows for cell in re.findall(rf"^\| {re.escape(row)} \| (.*?) \|", text, re.MULTILINE)]
    return set(re.findall(r"`([\w*-]+)`", " ".join(cells)))


class Signed:
    """A hub with one signed step, which writes down its environment. A forger edits the refs of the hub itself."""

    def __init__(self, fleet, sort):
        self.machine, self.seen, self.sort = fleet.solo(), fleet.root / "seen", sort
        signers = sign_with_new_key(fleet, self.machine)
        document = {"name": "job", "steps": [shell("x", f"env >{self.seen}")]}
        if sort != "format 1":
            document["params"] = {"MODE": "safe"}
        (path := fleet.root / "document.json").write_text(json.dumps(document))
        call(self.machine, *(["job", "add"] if "job" in sort else ["plan"]), path, "--sign")
        if sort == "job's chain":
            call(self.machine, "job", "start", "job")
        self.machine.configure(trust={"allowed_signers": str(signers)})
        self.refs = self.machine.refs()

    def outcome(self, ref, document):
        """Store the document and tick. Returns whether the machine refused, and the variables that the command got."""
        machine = self.machine
        machine.restore(self.refs)
        machine.write(ref, json.dumps(document))
        self.seen.unlink(missing_ok=True)
        has_started = self.sort != "job" or call(machine, "job", "start", "job", code=None).returncode == 0
        warnings = tick(machine).warnings
        if not self.seen.exists():
            return bool(warnings) or not has_started, None
        return False, dict(line.partition("=")[::2] for line in self.seen.read_text().splitlines())

    def open_keys(self, record, ref):
        """The keys that can be forged with no refusal. None of them may reach the command, but for its attempt."""
        original, found = yaml.load(self.machine.read(ref), TimesAsText), set()
        _, expected = self.outcome(ref, original)
        assert expected, "the signed step must run as long as nothing is forged"
        varying = {"KARR_OUTPUT", "KARR_INPUTS", "KARR_CLAIM", *["KARR_CHAIN"] * (self.sort == "job")}
        for key, values in FORGED[record].items():
            for value in (value for value in (*values, REMOVED) if value != original.get(key, REMOVED)):
                forged = {k: v for k, v in (original | {key: value}).items() if v is not REMOVED}
                is_malformed = any(problem.location[:1] == (key,) for problem in checking.problems(forged, record))
                assert not is_malformed or key in ("agent", "agents"), (key, value)  # No step may have those two.
                is_refused, variables = self.outcome(ref, forged)
                if not is_refused:
                    found.add("x-*" if key == "x-unknown" else key)
                differing = {name for name, _ in (variables or expected).items() ^ expected.items()}
                assert differing - varying <= ({"KARR_ATTEMPT"} if key == "attempts" else set()), (key, value)
        return found


@pytest.mark.parametrize("record", FORGED)
def test_every_stored_key_is_forged(record):
    only_in_the_ref = {"header": ["step_count", "unfolded_format"], "step": ["format2"], "job": ["format3"]}[record]
    assert set(FORGED[record]) == {*schema.load(record)["properties"], *only_in_the_ref, "x-unknown"}


@pytest.mark.parametrize(
    ("sort", "rows"),
    [
        ("format 1", ["A header in format 1"]),
        ("format 2", ["A header in format 2"]),
        ("job's chain", ["A header in format 2", "The header of a job's chain"]),
    ],
)
def test_the_keys_of_a_header(fleet, sort, rows):
    found = Signed(fleet, sort).open_keys("header", HUB + "chains/job/meta")
    assert found == listed_in_the_manual("Any header", *rows) - {"revised", "id"}  # Those go only with steps' keys.


@pytest.mark.parametrize("sort", ["format 1", "format 2", "job's chain"])
def test_the_keys_of_a_step(fleet, sort):
    found = Signed(fleet, sort).open_keys("step", HUB + "chains/job/step/x")
    assert found == listed_in_the_manual("A step") - {"revision", "chain"}  # Those go only with the header's keys.


@pytest.mark.parametrize("sort", ["format 1", "format 2", "job's chain"])
def test_a_header_that_is_marked_as_folded_lets_no_altered_step_run(fleet, sort):
    signed, ref = Signed(fleet, sort), HUB + "chains/job/meta"
    signed.machine.edit(HUB + "chains/job/step/x", "env >", "env -u HOME >")
    signed.refs = signed.machine.refs()
    header = yaml.load(signed.machine.read(ref), TimesAsText)
    for counts in (FORGED["header"]["folded"][0], {"pending": 1, "running": 0, "done": 0, "failed": 0, "stale": 0}):
        assert signed.outcome(ref, header | {"folded": counts})[1] is None


def test_the_keys_of_a_job(fleet):
    assert Signed(fleet, "job").open_keys("job", HUB + "jobs/job") == listed_in_the_manual("A job")
