"""A card comes back to its agent after a failed check, a note or an answer, and never without a reason."""

import json
import shlex

import pytest

from tests.support.boards import BOARD, card_fields, make_board, ticket
from tests.support.command_line import call
from tests.support.fleet import until_exists, wait_for
from tests.support.library import answer, tick

HAND_OFF = f"{BOARD} handoff 1"


class Agent:
    """Makes script agents that keep their prompts outside the repository."""

    def __init__(self, folder):
        self._file = folder / "prompts"

    def doing(self, text):
        return f"printf '%s\\0' \"$PROMPT\" >> {self._file}; {text}"

    def reporting_error(self, text):
        report = json.dumps({"type": "result", "subtype": "success", "is_error": True, "result": text})
        return self.doing(f"echo {shlex.quote(report)}; echo Bye")

    @property
    def prompts(self):
        return self._file.read_text().split("\0")[:-1]


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path)


def test_a_failed_check_goes_back_to_the_agent_and_leaves_no_files_on_the_branch(solo, agent):
    solo.git("commit", "--allow-empty", "-m", "First")
    check = "touch built; [ -e mended ] || { echo $((6 * 7)) tests failed; exit 1; }"
    make_board(solo).plan(ticket(worktree=True, verify=check))
    tick(solo, command=agent.doing(f"[ -e begun ] && touch mended; touch begun; {HAND_OFF}"))
    assert ["42 tests failed" in prompt for prompt in agent.prompts] == [False, True]
    assert (solo.states(), card_fields(solo)["status"]) == ({"work": "done"}, "review")
    assert solo.git("ls-tree", "--name-only", "karr/card-1").split() == ["begun", "mended"]


def test_a_check_that_never_passes_fails_the_step_even_if_the_agent_calls_the_card_done(solo, agent):
    make_board(solo).plan(ticket(verify="exit 3", fix_rounds=1))
    tick(solo, command=agent.doing(f"{BOARD} move 1 done"))
    assert (solo.states(), len(agent.prompts)) == ({"work": "failed"}, 2)
    assert card_fields(solo)["status"] == "in-progress"
    assert "exit=3, after 1 fix round" in card_fields(solo)["block_reason"]
    call(solo, "retry", "work")
    tick(solo, command=agent.doing("true"))
    assert (solo.states(), len(agent.prompts)) == ({"work": "failed"}, 3)


def test_a_retried_card_in_review_takes_one_run_which_reads_the_note(solo, agent):
    make_board(solo).plan(ticket())
    tick(solo, command=agent.doing(HAND_OFF))
    for options in (["--note", "Mind the $edge"], []):
        call(solo, "retry", "work", *options)
        tick(solo, command=agent.doing(HAND_OFF))
        assert solo.states() == {"work": "done"}
    assert ["Mind the $edge" in prompt for prompt in agent.prompts] == [False, True, False]
    call(solo, "retry", "work", "--note", "Once more")
    tick(solo, command="true")
    assert solo.states() == {"work": "failed"}


def test_a_question_suspends_the_step_and_its_answer_is_in_the_next_prompt(solo, agent):
    make_board(solo).plan(ticket())
    asking = agent.doing(f"""git karr-chain ask --step "$KARR_STEP" 'Which colour?'; {BOARD} block 1 Asked""")
    for _ in range(2):
        tick(solo, command=asking)
    assert (solo.states(), len(agent.prompts)) == ({"work": "pending"}, 1)
    answer(solo, 1, "Teal")
    tick(solo, command=agent.doing(HAND_OFF))
    assert "Which colour?\n  | Answer: Teal" in agent.prompts[1]
    assert (solo.states(), "blocked" in card_fields(solo)) == ({"work": "done"}, False)


def test_an_answer_does_not_lift_a_block_that_a_person_has_set_since(solo, board):
    make_board(solo).plan(ticket())
    tick(solo, command="git karr-chain ask --step work Sure?")
    board(solo, "block", 1, "Not this week")
    answer(solo, 1, "yes")
    tick(solo, command=HAND_OFF)
    assert (solo.states(), card_fields(solo)["block_reason"]) == ({"work": "stale"}, "Not this week")


def test_a_crash_just_after_the_hand_off_costs_no_second_run(fleet, solo, agent):
    make_board(solo).plan(ticket(rerun_if_lost=True, verify=f"touch {fleet.root}/checked"))
    handed, gate = fleet.root / "handed", fleet.root / "gate"
    running = solo.start("chain", "--command", agent.doing(f"{HAND_OFF}; touch {handed}; {until_exists(gate)}"))
    wait_for(handed.exists)
    running.kill()
    running.wait()
    gate.touch()
    wait_for(lambda: tick(solo, command=agent.doing("true")) and solo.states()["work"] in ("done", "failed"))
    assert (solo.states(), len(agent.prompts), (fleet.root / "checked").exists()) == ({"work": "done"}, 1, True)


@pytest.mark.parametrize("who", ["agent", "person"])
def test_the_claim_of_a_replaced_chain_holds_nobody_up(solo, board, monkeypatch, who):
    monkeypatch.setenv("KARR_HUB", str(solo.path))
    make_board(solo).plan(ticket())
    tick(solo, command=f"{BOARD} move 1 in-progress; {BOARD} note 1 Begun")
    board(solo, "move", 1, "review", "--claim", "person", code=1)
    solo.plan(ticket("anew"))
    if who == "agent":
        tick(solo, command=HAND_OFF)
    else:
        board(solo, "move", 1, "review", "--claim", "person")
    assert card_fields(solo)["status"] == "review"


def test_a_step_is_not_done_before_its_board_is_pushed(fleet, solo, agent):
    web, remote = fleet.clone("web"), make_board(fleet.remote)
    solo.plan(ticket(repo=str(web.path)))
    tick(solo, command=agent.doing(f"mv {remote.path} {fleet.root}/away; {HAND_OFF}"))
    (fleet.root / "away").rename(remote.path)
    assert (solo.states(), card_fields(remote)["status"]) == ({"work": "pending"}, "todo")
    tick(solo, command=agent.doing("true"))
    assert (solo.states(), card_fields(remote)["status"], len(agent.prompts)) == ({"work": "done"}, "review", 1)


def test_the_words_of_an_agents_error_reach_everybody(fleet, a, b, agent):
    a.configure(
        notify=f"cat >> {fleet.root}/told",
        default_agent="x",
        agents={"x": {"command": agent.reporting_error("Please log in"), "kind": "shell"}},
    )
    make_board(a).plan(ticket())
    tick(a)
    for text in (call(b, "status").stdout, call(a, "output", "work").stdout, (fleet.root / "told").read_text()):
        assert "Please log in" in text


def test_an_error_about_the_card_fails_it_and_lets_the_next_card_start(solo, agent):
    make_board(solo, cards=[{}, {}]).plan(ticket("one"), ticket("two", 2))
    tick(solo, command=f"[ $KARR_TASK = 2 ] && exec {BOARD} handoff 2; {agent.reporting_error('Prompt is too long')}")
    assert solo.states() == {"one": "failed", "two": "done"}
    assert "Prompt is too long" in solo.steps()["one"]["result"]["detail"]


def test_a_fresh_clone_says_that_its_board_is_not_fetched(fleet, a):
    make_board(fleet.remote)
    a.plan(ticket())
    assert "has not been fetched" in call(a, "status").stdout
    assert "has not been fetched" in a.tick("--dry-run", "--command", "true").stdout
