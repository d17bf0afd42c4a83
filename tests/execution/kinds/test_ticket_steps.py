"""A ticket step is judged by where its card is, before and after the agent's run."""

import json

import pytest

from tests.support.boards import (
    BOARD,
    KARR,
    LONG_AGO,
    ago,
    card_fields,
    card_ref,
    make_board,
    put_card,
    ticket,
)
from tests.support.command_line import call
from tests.support.fleet import shell, until_exists, wait_for
from tests.support.library import tick

RAN = "echo run >> ran"


def runs(machine):
    return len((machine.path / "ran").read_text().split()) if (machine.path / "ran").exists() else 0


def work(machine):
    return machine.steps()["work"]


@pytest.mark.parametrize(
    ("card", "state", "words"),
    [
        ({"number": 2}, "stale", "card 1 is not on the board"),
        ({"id": "["}, "stale", f"card 1 is unreadable: {card_ref(1)}"),
        ({"blocked": "true", "block_reason": "No key"}, "stale", "card 1 is blocked: No key"),
        ({"status": "done", "claimed_by": "person"}, "done", "card 1 is already done"),
        ({"claimed_by": "person", "claimed_at": ago(0)}, "pending", "card 1 is claimed by person"),
    ],
)
def test_cards_that_start_no_agent(solo, card, state, words):
    make_board(solo, **card).plan(ticket())
    assert words in tick(solo, command=RAN).text
    assert (work(solo)["state"], runs(solo)) == (state, 0)


@pytest.mark.parametrize(
    ("status", "agent", "state", "words"),
    [
        ("todo", f"{BOARD} move 1 done; exit 1", "done", "card 1 moved to done"),
        ("todo", f"{BOARD} handoff 1", "done", "card 1 moved to review"),
        ("review", f"{BOARD} note 1 Looked", "pending", "still in review (run 1 of 5)"),
        ("todo", f"{BOARD} block 1 'No key'", "failed", "card 1 is blocked: No key"),
        ("todo", f"git update-ref -d {card_ref(1)}", "failed", "card 1 is gone"),
        ("todo", f"{BOARD} add 'Another card'", "failed", "stall"),
        ("todo", """echo '{"type": "result"}'""", "failed", "unchanged (it reported: success)"),
    ],
)
def test_where_the_agent_leaves_the_card(solo, status, agent, state, words):
    make_board(solo, status=status).plan(ticket(), shell("next", needs="work", lock="shared"))
    tick(solo, command=agent)
    assert words in work(solo)["result"]["detail"]
    assert solo.states() == {"work": state, "next": "done" if state == "done" else "pending"}


def test_done_is_not_special_on_a_board_that_ends_in_shipped(solo):
    make_board(solo, "statuses: [todo, done, review, shipped]", status="done").plan(ticket())
    assert "card 1 moved to shipped" in tick(solo, command=f"{BOARD} move 1 shipped").text


def test_unfinished_work_goes_on_under_one_claim_and_fails_the_fifth_time(solo):
    make_board(solo, status="in-progress").plan(ticket())
    states = []
    for _ in range(6):
        tick(solo, command=f'{BOARD} note 1 "More" && echo "$KARR_CLAIM" >> ran')
        states.append(work(solo)["state"])
    assert states == ["pending"] * 4 + ["failed"] * 2
    assert (solo.path / "ran").read_text().split() == [card_fields(solo)["claimed_by"]] * 5


def test_a_claim_under_the_agents_own_name_holds_up_other_steps_but_not_its_own(solo):
    make_board(solo).plan(ticket(), ticket("zother"))
    said = tick(
        solo, command=f"{BOARD} move 1 in-progress --claim own-name; {BOARD} note 1 Begun --claim own-name"
    ).text
    assert "card 1 is claimed by own-name" in said
    tick(solo, command=f'echo "$KARR_STEP" >> ran; {BOARD} handoff 1')
    assert (solo.path / "ran").read_text().split() == ["work", "zother"]


def test_a_claim_that_a_person_makes_during_the_run_is_respected(solo):
    make_board(solo).plan(ticket())
    tick(solo, command=f"{BOARD} note 1 Begun; KARR_ROLE=user {BOARD} move 1 in-progress --claim person")
    assert "card 1 is claimed by person" in tick(solo, command=RAN).text
    assert runs(solo) == 0


def test_an_operator_can_unblock_a_card_and_retry_its_step_at_once(solo, board):
    make_board(solo, status="in-progress").plan(ticket())
    tick(solo, command=f"{BOARD} block 1 'No key'")
    board(solo, "unblock", 1, "--claim", card_fields(solo)["claimed_by"])
    solo.run("retry", "work")
    assert "card 1 moved to review" in tick(solo, command=f"{BOARD} handoff 1").text


def test_a_timeout_after_some_work_is_unfinished_work_and_no_common_error(solo):
    (solo.path / ".karr").write_text("max_runtime: 0\ncommand: git commit -qm Half --allow-empty; sleep 30\n")
    make_board(solo).plan(ticket(timeout=2))
    assert "the agent timed out on card 1 (run 1 of 5)" in tick(solo).text
    assert work(solo)["state"] == "pending"
    assert json.loads((solo.path / ".karr.state").read_text())["cooldown_until"] == 0


def test_the_second_stall_blocks_the_card_and_the_remote_hears_of_it(fleet, a):
    make_board(fleet.remote)
    put_card(fleet.remote, 2)
    a.plan(ticket(), ticket("other", 2))
    tick(a, command="true")
    assert a.states() == {"work": "failed", "other": "failed"}
    assert json.loads((a.path / ".karr.state").read_text())["attempts"] == {"1": 1, "2": 1}
    assert "blocked" not in card_fields(a)
    a.plan(ticket(retries=3))
    assert "it is now blocked" in tick(a, command="true").text
    assert card_fields(fleet.remote)["block_reason"] == "auto-block: no progress after 2 attempts (foundation)"
    assert work(a)["state"] == "failed"
    assert json.loads((a.path / ".karr.state").read_text())["attempts"] == {"2": 1}
    assert a.refs(KARR + "log/") == {}
    assert a.git("status", "--porcelain") == ""


def test_progress_resets_the_stall_count(solo):
    (solo.path / ".karr.state").write_text('{"attempts": {"1": 1}, "hash": "kept"}')
    make_board(solo).plan(ticket())
    tick(solo, command=f"{BOARD} note 1 Started")
    assert "stall" in tick(solo, command="true").text
    assert "blocked" not in card_fields(solo)
    assert json.loads((solo.path / ".karr.state").read_text())["hash"] == "kept"


def test_a_card_claimed_by_a_person_is_never_auto_blocked(solo):
    (solo.path / ".karr").write_text("max_attempts: 1")
    before = make_board(solo, claimed_by="person", claimed_at=LONG_AGO).refs(KARR)
    solo.plan(ticket())
    assert "stall" in tick(solo, command=RAN).text
    assert (solo.refs(KARR), runs(solo)) == (before, 1)


def test_the_guard_is_repeated_on_the_card_as_it_is_when_the_block_is_pushed(fleet, a, b):
    make_board(fleet.remote)
    (a.path / ".karr").write_text("max_attempts: 1")
    claim = f"{BOARD} move 1 in-progress --claim person --dir {b.path} </dev/null >&2"
    a.plan(ticket())
    a.git("config", "remote.origin.receivepack", f"! rm {a.path}/ran 2>/dev/null || {claim}; git-receive-pack")
    assert "now blocked" not in tick(a, command=RAN).text
    assert (card_fields(fleet.remote)["claimed_by"], "blocked" in card_fields(fleet.remote)) == ("person", False)
    assert "AUTOBLOCK-SKIP task#1" in (a.path / ".karr.log").read_text()


def test_a_board_change_that_could_not_be_pushed_is_pushed_by_a_later_tick(fleet, solo):
    web = fleet.clone("web")
    hook = make_board(fleet.remote).hook("pre-receive", "exit 1")
    put_card(web, 9, status="done")
    solo.plan(ticket(number=9, repo=str(web.path)))
    assert "is not pushed yet" in tick(solo, command=RAN).text
    hook.unlink()
    tick(solo)
    assert (work(solo)["state"], card_fields(fleet.remote, 9)["status"]) == ("done", "done")


def test_what_the_agent_changed_offline_is_pushed_after_its_run(fleet, a):
    remote = make_board(fleet.remote)
    a.plan(ticket())
    away = f"{remote.path}.away"
    tick(a, command=f"git remote set-url origin {away}; {BOARD} move 1 done; git remote set-url origin {remote.path}")
    assert (work(a)["state"], card_fields(remote)["status"]) == ("done", "done")


def test_an_interrupted_agent_is_no_stall_and_can_resume_its_claim(solo):
    make_board(solo).plan(ticket(rerun_if_lost=True))
    running = solo.start(
        "chain", "--command", f"{BOARD} move 1 in-progress; {RAN}; {until_exists(solo.path / 'never')}"
    )
    wait_for(lambda: runs(solo))
    running.terminate()
    assert running.wait() == 143
    assert not (solo.path / ".karr.state").exists()
    tick(solo, command=f"{BOARD} handoff 1")
    assert work(solo)["state"] == "done"


def test_a_cards_text_reaches_the_agent_as_text(solo):
    text = "$(touch pwned) `touch pwned` '; touch pwned; '"
    make_board(solo, title=json.dumps(text), body=text).plan(ticket())
    (solo.path / ".karr").write_text(f"prompt: {json.dumps(text + ' {id}')}")
    agent = f'printf "%s\\n" "$KARR_ROLE $KARR_TASK" "$PROMPT"; {BOARD} show 1; {BOARD} block 1 "$PROMPT"'
    tick(solo, command=agent)
    printed = call(solo, "output", "work").stdout
    assert printed.startswith(f"agent 1\n{text} {{id}}\n\nYour card is #1.")
    assert printed.count(text) == 3
    assert (work(solo)["state"], text in work(solo)["result"]["detail"]) == ("failed", True)
    assert not (solo.path / "pwned").exists()
