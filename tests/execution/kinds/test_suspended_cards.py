"""A card whose agent waits for an answer holds up neither the other cards nor the next night."""

import json

import pytest

from tests.promises.schedules import daily_ten_minutes_ago
from tests.support.boards import BOARD
from tests.support.clocks import shift_clocks
from tests.support.command_line import call, call_json
from tests.support.fleet import finish, until_exists, wait_for
from tests.support.library import answer, tick
from tests.support.night import GOOD

ASK = 'git karr-chain ask --step "$KARR_STEP" "Which way for $KARR_TASK?"'
JOB = {"name": "night", "steps": [{"id": "w", "for_each": {"cards": ["."], "status": ["todo"]}, "worktree": True}]}


def asking(cards, then=GOOD, first="true"):
    return f'case "$KARR_TASK $PROMPT" in *Answer:*) {then};; [{cards}]*) {first}; {ASK};; *) {then};; esac'


def add_job(night, **keys):
    (path := night.fleet.root / "night.json").write_text(json.dumps({**JOB, **keys}))
    call(night.clone, "job", "add", path)


def test_neither_a_suspended_card_nor_those_behind_it_hold_a_place(night):
    behind = {"depends_on": "[1]"}
    night.cards({}, {}, behind, behind, behind, {}).drain(asking("12"), "--max-parallel", 2, code=4)
    assert night.verdicts() == {1: "asking", 2: "asking", 6: "review"}
    report = night.call("report").stdout
    assert report.index("Which way for 1?") < report.index("Left for your review")
    assert "a#3  it waits for a#1" in report


def test_an_answered_card_waits_until_a_place_is_free(night, b, tmp_path):
    agent = asking(
        "1", f'[ "$KARR_TASK" = 1 ] || {{ touch {tmp_path}/busy; {until_exists(tmp_path / "end")}; }}; {GOOD}'
    )
    process = night.cards({}, {}).clone.start("drain", ".", "--worktree", "--max-parallel", 1, "--command", agent)
    wait_for((tmp_path / "busy").exists)
    answer(b, 1, "Left")
    assert "waits for a place" in tick(b, command=agent).text
    (tmp_path / "end").touch()
    finish(process, None)
    tick(b, command=agent)
    assert night.verdicts() == {1: "review", 2: "review"}


@pytest.mark.parametrize("answered_before", [False, True])
def test_an_open_question_is_carried_into_the_next_night(night, b, answered_before):
    agent = night.agent(asking("1", first=f"touch begun; {BOARD} move 1 in-progress; {BOARD} block 1 Unsure"))
    add_job(night.cards({}, {"status": "backlog"}))
    call(night.clone, "job", "start", "night")
    tick(night.clone, command=agent)
    assert [question["id"] for question in call_json(b, "questions")] == [1]
    if answered_before:
        answer(b, 1, "Left")
    night.call("board", "move", 2, "todo")
    call(night.clone, "job", "start", "night")
    tick(night.clone, command=agent)
    if not answered_before:
        assert (len(night.prompts), night.verdicts()) == (2, {1: "asking", 2: "review"})
        answer(b, 1, "Left")
        tick(night.clone, command=agent)
    assert (len(night.prompts), night.verdicts()) == (3, {1: "review", 2: "review"})
    assert "begun" in night.files()


def test_a_night_with_no_card_is_a_quiet_success(night, fleet):
    night.cards({"status": "backlog"}).clone.configure(notify=f"cat >> {fleet.root / 'heard'}")
    add_job(night, steps=[*JOB["steps"], fleet.traced("after", needs="w")])
    call(night.clone, "job", "start", "night")
    said = night.clone.tick("--quiet")
    assert (said.stdout + said.stderr, fleet.ran()) == ("", ["after"])
    assert night.clone.states("night") == {"w": "done", "after": "done"}
    assert "no card could be picked" in call(night.clone, "status", "--name", "night").stdout
    call(night.clone, "health")
    assert "for_each" in call(night.clone, "export", "--name", "night").stdout


def test_a_review_settles_the_question_of_a_suspended_card(night):
    night.cards({}).drain(f"touch begun; {ASK}", code=4)
    assert "question #1 about card 1 is withdrawn" in night.call("reject", 1, "--again").stderr
    night.drain()
    assert night.files() == ["Makefile", "card1", "shared"]


def test_the_schedule_goes_on_past_an_open_question_and_a_night_with_no_card(night):
    add_job(night.cards({"status": "backlog"}), schedule=daily_ten_minutes_ago())
    seen = []
    for day in (1, 2, 3):
        shift_clocks(night.clone, wall=day * 86400)
        night.clone.tick("--command", night.agent(ASK))
        status = night.clone.json("status", "--name", "night")
        seen.append((status["chain"], status["state"]))
        if day == 1:
            night.call("board", "move", 1, "todo")
    assert ([state for _, state in seen], len(dict(seen))) == (["done", "waiting", "waiting"], 3)
    assert len(night.prompts) == 1
