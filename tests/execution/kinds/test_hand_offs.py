"""No card is green unless its branch holds the work, and an agent is told what is wrong before more is spent."""

import json
import time

import pytest

from tests.support.boards import BOARD, ticket
from tests.support.library import tick
from tests.support.night import COMMIT, GOOD, HAND_OFF, WRITE

ELSEWHERE = {
    "another branch": f"git checkout -qB other; {WRITE}; {COMMIT}; git checkout -q karr/card-1",
    "no branch": f"git checkout -q --detach; {WRITE}; {COMMIT}; git checkout -q karr/card-1",
    "a stash": "echo 1 >> card1; git add card1; git stash -q",
}


@pytest.mark.parametrize(
    "idle", ["true", "git commit -qm Nothing --allow-empty", f"{WRITE}; {COMMIT}; git revert HEAD"]
)
def test_an_agent_that_changes_nothing_is_told_once_and_then_fails(night, idle):
    night.cards({}, {"depends_on": "[1]"}).drain(f"{idle}; {HAND_OFF}", "--verify", "true", code=3)
    assert ["karr/card-1 is empty" in prompt for prompt in night.prompts] == [False, True]
    assert (night.step()["state"], night.step(2)["state"]) == ("failed", "pending")
    assert (night.card()["status"], night.card()["blocked"], night.verdicts()) == ("in-progress", "true", {1: "failed"})


@pytest.mark.parametrize("stray", ELSEWHERE.values(), ids=ELSEWHERE)
def test_work_off_the_branch_is_named_and_kept(night, stray):
    night.cards({}).drain(f"{stray}; {HAND_OFF}", code=3)
    kept = night.clone.refs("refs/karr-local/kept/").values()
    assert kept
    assert all("card1" in night.clone.git("ls-tree", commit) for commit in kept)
    assert any(commit[:12] in night.prompts[1] for commit in kept)
    assert (len(night.prompts), night.branches()) == (2, [])


def test_an_agent_that_mends_its_empty_branch_is_done(night):
    night.cards({}).drain(f'[ "$KARR_RUN" = 1 ] && {{ {ELSEWHERE["another branch"]}; }} || git merge other; {HAND_OFF}')
    assert "card1" in night.files()


@pytest.mark.parametrize("how", ["flag", "tag", "settings"])
def test_a_card_may_be_allowed_to_change_nothing(night, how):
    if how == "settings":
        (night.clone.path / ".karr").write_text("allow_empty: true\n")
    night.cards({"tags": "[no-code]"} if how == "tag" else {}).drain(HAND_OFF, *["--allow-empty"] * (how == "flag"))
    assert (len(night.prompts), night.branches(), night.verdicts()) == (1, [], {1: "review"})
    assert night.json("accept", 1)[0]["status"] == "done"


def test_an_empty_hand_off_is_turned_down_after_a_crash_too(night):
    night.cards({}).clone.plan(ticket(worktree=True, rerun_if_lost=True))
    night.clone.tick("--command", f"{HAND_OFF}; kill -9 $PPID", code=-9)
    tick(night.clone, command=night.agent(GOOD))
    tick(night.clone, command=night.agent(GOOD))
    assert ["is empty" in prompt for prompt in night.prompts] == [True]
    assert (night.clone.states(), "card1" in night.files()) == ({"work": "done"}, True)


@pytest.mark.parametrize("edit", ["echo >> Makefile", "git rm -q Makefile", "git mv Makefile Other", "touch ci/a/b"])
def test_a_change_to_a_protected_path_fails_the_check(night, edit):
    agent = f"mkdir -p ci/a; {edit}; {GOOD}"
    night.cards({}).drain(agent, "--protect", "Makefile, ci/", "--fix-rounds", 1, "--verify", "true", code=3)
    assert f"it changes {'ci/a/b' if 'ci/' in edit else 'Makefile'}, which" in night.prompts[1]
    assert (len(night.prompts), night.card()["blocked"]) == (2, "true")
    assert "it is blocked" in night.call("accept", 1, code=3).stdout


def test_a_protected_path_may_be_put_back_and_may_change_on_main(night, b):
    (night.clone.path / ".karr").write_text("protect: [Makefile]\n")
    b.git("pull", "-q", "origin", "main")
    upstream = f"(cd {b.path}; echo '# new' >> Makefile; git commit -qam Main; git push -q origin main)"
    mend = f"git checkout HEAD^ Makefile; {COMMIT}; {upstream}; git fetch -q origin; git merge origin/main"
    night.cards({}).drain(f'if [ "$KARR_RUN" = 1 ]; then echo >> Makefile; else {mend}; fi; {GOOD}')
    assert [row["path"] for row in night.json("report", 1)["diffstat"]["paths"]] == ["card1"]


def test_protect_holds_without_a_worktree_too(night):
    night.cards({}).clone.plan(ticket(protect=["Makefile"], fix_rounds=0))
    assert "it changes Makefile" in tick(night.clone, command=f"echo >> Makefile; {HAND_OFF}").text
    assert night.clone.states() == {"work": "failed"}


def test_a_forgotten_hand_off_is_named_in_the_next_prompt(night):
    forgets = f"{BOARD} move 1 in-progress; {WRITE}; {COMMIT}"
    night.cards({}).drain(
        f'case "$PROMPT" in *"without handing"*) {HAND_OFF};; *) {forgets};; esac', "--verify", "ls card1"
    )
    assert (len(night.prompts), night.json("report", 1)["check"]["passed"]) == (2, True)


def test_a_question_in_prose_is_a_stall_and_reaches_another_clone(night, b):
    night.cards({}).drain(f"{BOARD} move 1 in-progress; echo 'Shall I use tabs?'", code=3)
    assert len(night.prompts) == 1
    assert "| Shall I use tabs?" in night.call("report", on=b).stdout


def test_a_hung_agent_that_changed_nothing_has_stalled_and_has_no_price(night):
    (night.clone.path / ".karr").write_text("max_runtime: 1\n")
    night.cards({}).drain("sleep 100", code=3)
    assert (len(night.prompts), night.step()["result"]["outcome"]) == (1, "stall")
    assert "1 run with no price" in night.call("report").stdout


@pytest.mark.parametrize("named", [True, False])
def test_a_refusal_is_no_run_and_the_agent_rests_until_the_reset(night, named):
    resets = int(time.time()) + 7200
    refused = night.agent(f"echo 'Claude AI usage limit reached|{resets}'; exit 1")
    agent = {"agents": {"one": {"command": refused}}, "default_agent": "one"} if named else {"default_command": refused}
    config = night.cards({}).clone.configure(**agent)
    night.clone.plan(ticket(worktree=True), limits={"agent_runs": 2})
    for _ in range(6):
        for memory in (config.with_name("agents.state"), night.clone.path / ".karr.state"):
            memory.unlink(missing_ok=True)
        tick(night.clone)
    step = night.clone.steps()["work"]
    assert (len(night.prompts), step["state"], step.get("runs"), night.branches()) == (6, "pending", None, [])
    if named:
        assert json.loads(config.with_name("agents.state").read_text())["one"]["next_attempt"] == resets
    else:
        assert json.loads((night.clone.path / ".karr.state").read_text())["cooldown_until"] == resets


def test_a_limit_that_ends_a_paid_run_counts_as_a_run(night):
    line = {"type": "result", "is_error": True, "result": "Usage limit reached", "total_cost_usd": 2}
    night.cards({}).clone.plan(ticket(worktree=True))
    tick(night.clone, command=f"echo '{json.dumps(line)}'; exit 1")
    assert [run["cost_usd"] for run in night.clone.steps()["work"]["runs"]] == [2]


def test_a_context_that_refills_at_once_is_the_cards_error(night):
    line = {"type": "result", "is_error": True, "terminal_reason": "rapid_refill_breaker"}
    night.cards({}, {}).drain(f"[ $KARR_TASK = 2 ] || {{ echo '{json.dumps(line)}'; exit 1; }}; {GOOD}", code=3)
    assert (len(night.prompts), night.verdicts()) == (2, {1: "failed", 2: "review"})


def test_a_secret_stays_out_of_the_stored_message(night, tmp_path):
    (tmp_path / "token").write_text(secret := 'sec"ret-välue')
    (tmp_path / "said").write_text(json.dumps({"type": "result", "result": f"It is {secret}"}) + "\n")
    night.cards({}).clone.configure(secrets={"token": {"file": str(tmp_path / "token")}})
    night.clone.plan(ticket(worktree=True, env={"T": {"secret": "token"}}))
    tick(night.clone, command=f"{GOOD}; cat {tmp_path / 'said'}")
    assert night.json("report", 1)["message"] == "It is ***"


def test_an_agent_in_the_checkout_cannot_turn_its_own_guards_off(night):
    night.commit({".karr": "verify: 'false'\nprotect: [.karr]\n"})
    night.cards({}).clone.plan(ticket())
    tick(night.clone, command=f"echo 'verify: \"true\"' > .karr; {HAND_OFF}")
    assert "it changes .karr" in night.clone.steps()["work"]["result"]["detail"]
    assert night.clone.states() == {"work": "failed"}


def test_an_agent_may_later_merge_the_branch_that_it_has_strayed_onto(night):
    night.cards({}).drain(f"{ELSEWHERE['another branch']}; {HAND_OFF}", code=3)
    night.call("send-back", 1, "Merge it")
    night.drain(f"git merge other; {HAND_OFF}")
    assert "card1" in night.files()


def test_a_reset_that_has_not_helped_gives_way_to_the_back_off(night):
    night.cards({}).clone.plan(ticket(worktree=True))
    memory = night.clone.path / ".karr.state"
    memory.write_text(json.dumps({"cooldown_level": 3}))
    tick(night.clone, command="echo 'Rate limit reached, try again in 2s'; exit 1")
    assert json.loads(memory.read_text())["cooldown_until"] > time.time() + 300
