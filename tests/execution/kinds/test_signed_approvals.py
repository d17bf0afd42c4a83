"""Only a signed answer from an approver releases a step with `approvers`, whatever a pusher writes."""

import json

import pytest
import yaml

from karr_foundation import Git, Questions
from tests.support.alerts import health
from tests.support.command_line import call, call_json, status_by_step
from tests.support.fleet import HUB, shell
from tests.support.library import tick
from tests.support.servers import new_key, sign_with_new_key
from tests.support.web import Site

APPROVER = "approver@example.org"
STEP, QUESTION = HUB + "chains/ship/step/", HUB + "questions/"


class Release:
    """A signed job: build, approve, and then stage and deploy on a machine that verifies approvals."""

    def __init__(self, fleet, team):
        self.fleet, self.team, self.remote = fleet, team, fleet.remote
        self.operator, self.approver, self.host = map(fleet.clone, ("operator", "approver", "host"))
        key, keys = new_key(fleet.root / "approver-key"), fleet.root / "approvers"
        keys.write_text(f"{APPROVER} {key.with_suffix('.pub').read_text()}")
        self.approver.git("config", "user.signingkey", key)
        self.trust = {"allowed_signers": str(sign_with_new_key(fleet, self.operator)), "approvers": str(keys)}
        self.host.configure(machine="host", trust=self.trust)

    def store(self, deploy={}, ask={}, **approve):  # noqa: B006
        steps = [
            shell("build", "printf 'sha=%0300d\\n' $KARR_ATTEMPT >>$KARR_OUTPUT"),
            {"id": "ok", "needs": "build", "ask": {"question": "Ship?", "approvers": [APPROVER], **ask}, **approve},
            self.fleet.traced("stage", needs="ok"),
            self.fleet.traced("deploy", needs="stage", **deploy),
        ]
        self.team.jobs(ship={"params": {"TO": {"default": "test", "choices": ["test", "prod"]}}, "steps": steps})
        self.team.release(self.operator, "--sign")

    def start(self, **keys):
        self.store(**keys)
        call(self.operator, "job", "start", "ship")
        self.settle()

    def settle(self):
        tick(self.host)
        tick(self.host)

    def open_question(self):
        (question,) = call_json(self.approver, "questions")
        return question

    def approve(self, answer="yes"):
        return call(self.approver, "answer", self.open_question()["id"], answer, "--sign")

    def rewrite(self, ref, **fields):
        stored = yaml.load(self.remote.read(ref), yaml.BaseLoader) | fields
        self.remote.write(ref, json.dumps({key: value for key, value in stored.items() if value is not None}))


@pytest.fixture
def release(fleet, team):
    return Release(fleet, team)


def test_an_unsigned_answer_and_a_skip_are_refused_and_a_signed_answer_releases(fleet, release):
    release.start()
    assert health(release.operator)[0]["fix"] == "git karr-chain answer 1 --sign ANSWER"
    assert status_by_step(release.operator, "--name", "ship")["ok"]["fix"] == "git karr-chain answer 1 --sign yes"
    assert "add --sign" in call(release.approver, "answer", 1, "yes", "--force", code=1).stderr
    assert "has approvers" in call(release.operator, "skip", "ok", "--name", "ship", code=1).stderr
    release.settle()
    assert not fleet.ran() and release.open_question()["options"] == ["yes", "no"]
    assert f"build.sha: {1:0300}\n  then: stage, deploy" in release.approve().stdout
    release.settle()
    assert fleet.ran() == ["stage", "deploy"]
    assert release.host.steps("ship")["ok"]["result"]["detail"].endswith(f"signed by {APPROVER}")
    assert call_json(release.operator, "audit")[0]["detail"] == "question #1 of step ok: yes, with a signature"


def test_a_signed_no_fails_the_step_and_cannot_be_turned_into_a_yes(fleet, release):
    release.start()
    with Git(release.approver.path) as git:
        Questions(git).answer(1, "no", sign=True)
    release.settle()
    result = release.host.steps("ship")["ok"]["result"]
    assert release.host.states("ship")["ok"] == "failed"
    yes = {"answer": "yes"}
    release.rewrite(STEP + "ok", state="done", result=result | {"approval": result["approval"] | yes, "outputs": yes})
    release.settle()
    assert (
        "is not signed with a key that host knows" in status_by_step(release.host, "--name", "ship")["stage"]["reason"]
    )
    release.rewrite(STEP + "ok", result=result)
    release.settle()
    assert not fleet.ran() and "without a signed answer" in release.open_question()["asked_again"]


def unsigned_answer(release):
    release.remote.write(QUESTION + "1/answer", json.dumps({"question": "Ship?", "answer": "yes"}))


def question_without_approvers(release):
    release.rewrite(QUESTION + "1/ask", approvers=None)
    call(release.operator, "answer", 1, "yes")


def default_answer(release):
    past = "2020-01-01T00:00:00Z"
    release.rewrite(QUESTION + "1/ask", policy="use_default", default="yes", deadline=past, asked=past)


def key_that_signs_chains(release):
    call(release.operator, "answer", 1, "yes", "--sign")


def done_without_an_answer(release):
    release.rewrite(STEP + "ok", state="done")


def done_with_the_step_after_it(release):
    release.rewrite(STEP + "ok", state="done")
    release.rewrite(STEP + "stage", state="done")


def answer_to_an_earlier_asking(release):
    release.approve()
    old = yaml.load(release.remote.read(QUESTION + "1/answer"), yaml.BaseLoader)
    release.rewrite(STEP + "ok", asked=None)
    tick(release.host)
    release.remote.write(QUESTION + "2/answer", json.dumps({k: old[k] for k in ("question", "answer", "signature")}))


def other_output(release):
    release.approve()
    release.remote.edit(STEP + "build", "0001", "0002")


def other_parameter(release):
    release.approve()
    release.remote.edit(HUB + "chains/ship/meta", "TO: test", "TO: prod")


@pytest.mark.parametrize(
    "forge",
    [
        unsigned_answer,
        question_without_approvers,
        default_answer,
        key_that_signs_chains,
        done_without_an_answer,
        done_with_the_step_after_it,
        answer_to_an_earlier_asking,
        other_output,
        other_parameter,
    ],
)
def test_a_forgery_releases_nothing_and_the_approver_can_still_answer(fleet, release, forge):
    release.start()
    forge(release)
    release.settle()
    assert not fleet.ran()
    release.approve()
    release.settle()
    assert fleet.ran()[-1] == "deploy"


def test_a_step_that_has_lost_its_approvers_breaks_the_chains_signature(fleet, release):
    release.start()
    release.rewrite(STEP + "ok", approvers=None, state="done")
    assert "signature does not hold" in tick(release.host).warnings and not fleet.ran()


@pytest.mark.parametrize("change", ["output", "source", "later step"])
def test_a_change_after_the_approval_asks_again_and_holds_steps_far_behind_it(fleet, release, change):
    release.start(deploy={"runs_on": "far", "start_within": "1h"})
    release.approve()
    release.settle()
    if change == "output":
        call(release.operator, "retry", "build", "--name", "ship")
    elif change == "source":
        release.team.program("new", "x")
        release.team.release(release.operator, "--sign")
        for options in (["--dry-run"], []):
            assert "will ask again: ok" in call(release.operator, "plan", "--amend", "--job", "ship", *options).stdout
    else:
        exported = call_json(release.operator, "export", "--name", "ship")
        exported["params"] = {"TO": "test"}
        exported["steps"][-1]["timeout"] = 5
        (path := fleet.root / "chain.json").write_text(json.dumps(exported))
        assert "cannot be verified" in call(release.operator, "plan", "--amend", path, "--sign", code=1).stderr
        release.operator.configure(trust=release.trust)
        assert call_json(release.operator, "plan", "--amend", path, "--sign")["renewed"] == ["deploy"]
    release.host.configure(machine="host", trust=release.trust, labels=["far"], stuck_after=1)
    release.settle()
    assert fleet.ran() == ["stage"] and "has changed since" in release.open_question()["asked_again"]
    reason = status_by_step(release.operator, "--name", "ship")["deploy"]["reason"]
    assert reason == "waits for the approval ok, which is pending"
    release.approve()
    release.settle()
    assert fleet.ran() == ["stage", "deploy"]


def test_an_amendment_that_changes_nothing_approved_asks_nothing(fleet, release):
    release.start(deploy={"runs_on": "far"})
    release.approve()
    release.settle()
    assert "ask again" not in call(release.operator, "plan", "--amend", "--job", "ship").stdout
    release.settle()
    assert call_json(release.approver, "questions") == []


def test_a_skip_behind_an_open_approval_claims_to_release_nothing(fleet, release):
    release.start()
    said = call(release.operator, "skip", "stage", "--name", "ship")
    assert "deploy" not in said.stdout + said.stderr
    assert "step deploy (shell): left pending -- waits for a signed answer" in release.host.tick().stdout
    assert not fleet.ran()


def test_questions_says_that_a_cancelled_approval_needs_a_retry(release):
    release.start()
    call(release.operator, "cancel", "ok", "--name", "ship")
    assert "open, but its step is failed" in call(release.approver, "questions").stdout
    call(release.operator, "retry", "ok", "--name", "ship")
    release.settle()
    assert "its step is" not in call(release.approver, "questions").stdout
    release.approve()


def test_an_approval_does_not_carry_over_to_the_next_chain(fleet, release):
    release.start()
    release.approve()
    release.settle()
    result = release.host.steps("ship")["ok"]["result"]
    release.start()
    release.rewrite(STEP + "ok", state="done", result=result)
    release.settle()
    assert fleet.ran() == ["stage", "deploy"] and release.open_question()["id"] == 3


def test_a_machine_that_cannot_verify_leaves_the_later_steps_but_for_clean_ups(fleet, release, b):
    release.start(deploy={"runs_on": "far"})
    b.configure(machine="far", trust={"allowed_signers": release.trust["allowed_signers"]})
    release.approve()
    tick(b)
    assert b.states("ship")["ok"] == "pending"
    release.settle()
    assert "far has no `trust.approvers`" in tick(b).text and fleet.ran() == ["stage"]
    release.store(deploy={"runs_on": "far", "when": "always"})
    call(release.operator, "plan", "--amend", "--job", "ship")
    tick(b)
    assert fleet.ran() == ["stage", "deploy"]


def test_an_approver_signs_nothing_but_what_the_question_has_shown(release):
    release.start()
    shown = release.open_question()["context"]
    release.rewrite(QUESTION + "1/ask", context=shown.replace("TO: test", "TO: harmless"))
    assert "does not say what the step ok asks" in call(release.approver, "answer", 1, "yes", "--sign", code=1).stderr
    release.rewrite(QUESTION + "1/ask", context=shown)
    release.remote.edit(STEP + "build", "0001", "0002")  # That digit is beyond what the question shows.
    assert "has changed since" in call(release.approver, "answer", 1, "yes", "--sign", code=1).stderr
    release.rewrite(QUESTION + "1/ask", subject="another")
    assert "no longer the one" in call(release.approver, "answer", 1, "yes", "--sign", code=1).stderr
    assert not release.remote.refs(QUESTION + "1/answer")


def test_a_question_that_is_rewritten_after_it_was_read_is_not_signed_whatever_the_clone_has_fetched(release):
    release.start()
    release.open_question()
    release.remote.edit(HUB + "chains/ship/meta", "TO: test", "TO: prod")
    tick(release.host)
    release.rewrite(QUESTION + "2/ask", id=1)
    release.remote.write(QUESTION + "1/ask", release.remote.read(QUESTION + "2/ask"))
    call(release.approver, "list")
    assert "no longer the one" in call(release.approver, "answer", 1, "yes", "--sign", code=1).stderr


def test_later_steps_get_no_other_answer_than_the_signed_one(fleet, release):
    release.start(ask={"options": ["test", "prod"]}, expect=["test", "prod"], deploy={"runs_on": "far"})
    release.approve("test")
    release.settle()
    release.rewrite(STEP + "ok", result=release.host.steps("ship")["ok"]["result"] | {"outputs": {"answer": "prod"}})
    release.host.configure(trust=release.trust, labels=["far"])
    release.settle()
    assert fleet.ran() == ["stage"] and "not the answer that was signed" in release.open_question()["asked_again"]


def test_a_key_that_this_clone_knows_to_be_wrong_is_refused_at_once(release):
    release.start()
    release.operator.configure(trust=release.trust)
    assert "does not have your key" in call(release.operator, "answer", 1, "yes", "--sign", code=1).stderr


@pytest.mark.parametrize(("default", "state"), [("yes", "pending"), ("no", "failed")])
def test_a_default_can_fail_the_step_but_not_release_it(fleet, release, default, state):
    release.start(ask={"policy": "use_default", "default": default, "deadline": "2020-01-01T00:00:00Z"})
    assert release.host.states("ship")["ok"] == state and not fleet.ran()


def test_a_plan_that_marks_it_as_done_still_asks(fleet, release):
    release.start(state="done")
    assert not fleet.ran() and release.open_question()["step"] == "ok"


@pytest.mark.parametrize("keys", [{"may_fail": True}, {"if": "TO == prod"}, {"when": "failed"}])
def test_keys_that_would_bypass_it_are_refused(solo, keys):
    approve = {"id": "ok", "needs": "a", "ask": {"question": "Go?", "approvers": APPROVER}, **keys}
    text = json.dumps({"params": {"TO": "x"}, "steps": [shell("a"), approve]})
    assert "without their answer" in solo.run("plan", stdin=text, code=1).stderr


def test_the_web_page_shows_the_command_in_place_of_a_form(release):
    release.start()
    site = Site(release.host)
    try:
        page = site.get("/questions")
    finally:
        site.close()
    command = f"answer 1 --sign --subject {release.operator.json('questions')[0]['subject']}"
    assert f"git karr-chain {command} ANSWER" in page.text and not page.forms
    assert "no longer the one" in call(release.approver, *command[:-1].split(), "yes", code=1).stderr
    call(release.approver, *command.split(), "yes")
