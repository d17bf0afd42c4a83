"""`accept`, `send-back`, `reject` and `report CARD`, from the clone that ran the agents and from a laptop."""

import os
import signal

import pytest

from karr_foundation import Cards, KarrError
from karr_foundation.hub.history import History
from tests.support.boards import card_ref, ticket
from tests.support.command_line import call, call_json
from tests.support.fleet import alive, finish, shell, until_exists, wait_for
from tests.support.night import COMMIT, GOOD, HAND_OFF, WRITE
from tests.support.perl import as_perl_reads

SAME_FILE = f'echo "$KARR_TASK" > shared; {GOOD}'


def outcomes(rows):
    return [(int(row["card"]), row["outcome"]) for row in rows]


def checkout_of(machine):
    index = (machine.path / ".git/index").read_bytes()
    status = machine.git("--no-optional-locks", "status", "--porcelain")
    return index, status, machine.refs("refs/heads"), machine.git("symbolic-ref", "HEAD"), machine.git("diff")


@pytest.mark.parametrize("flags", [[], ["--squash"]])
def test_cards_land_dependencies_first_without_force_or_a_touch_of_the_checkout(night, flags):
    night.cards({}, {"depends_on": "[1]"}).drain(SAME_FILE)
    night.commit({"private": "mine"}, push=False)
    (night.clone.path / "shared").write_text("edited")
    night.remote.hook("update", '[ "$1" != refs/heads/main ] || git merge-base --is-ancestor "$2" "$3"')
    before = checkout_of(night.clone)
    rows = night.json("accept", 2, "a#1", "--verify", 'grep "$KARR_CARD" shared', *flags)
    assert (outcomes(rows), rows[1]["commit"]) == ([(1, "accepted"), (2, "accepted")], night.tip("main"))
    assert night.files("main") == ["Makefile", "card1", "card2", "shared"]
    assert len(night.remote.git("rev-list", "--merges", "main").split()) == (0 if flags else 2)
    assert (checkout_of(night.clone), night.branches(), night.worktrees()) == (before, [], [])
    assert (night.card(2)["status"], night.verdicts()) == ("done", {1: "done", 2: "done"})


def test_a_conflict_sends_its_card_back_and_holds_up_only_those_that_build_on_it(night):
    night.cards({}, {}, {"depends_on": "[2]"}, {}).drain(
        f'[ "$KARR_TASK" -gt 2 ] || echo "$KARR_TASK" > shared; {GOOD}'
    )
    rows = night.json("accept", 1, 2, 3, 4, code=3)
    assert outcomes(rows) == [(1, "accepted"), (2, "sent back"), (3, "left"), (4, "accepted")]
    assert "Sent back: it conflicts with main, in shared" in night.body(2)
    assert night.verdicts() == {1: "done", 2: "sent back", 3: "review", 4: "done"}

    merge = '$(printf %s "$PROMPT" | grep -o "git merge [0-9a-f]*")'
    night.drain(f'[ "$KARR_RUN" = 2 ] || {{ {merge}; echo both > shared; {COMMIT}; }}; {HAND_OFF}')
    assert "still conflicts with the default branch, in shared" in night.prompts[-1]
    assert outcomes(night.json("accept", 3, 2)) == [(2, "accepted"), (3, "accepted")]
    assert night.remote.git("show", "main:shared") == "both\n"


def test_the_check_runs_on_the_merged_result_and_comes_from_the_repository_and_not_the_hub(night):
    night.cards({}, {}).drain(GOOD, "--verify", f"echo ran >> {night.fleet.trace}")
    (night.clone.path / ".karr").write_text("setup: touch ready\nverify: ls ready && ! ls card1 card2\n")
    assert outcomes(night.json("accept", 1, 2, code=3)) == [(1, "accepted"), (2, "sent back")]
    assert ("failed with exit=1" in night.body(2), night.fleet.ran()) == (True, ["ran"] * 2)
    assert night.files("main") == ["Makefile", "card1", "shared"]
    assert outcomes(night.json("accept", 2, "--verify", "true")) == [(2, "accepted")]


def test_a_failed_setup_or_a_refused_push_is_not_the_cards_fault(night):
    night.cards({}).drain()
    (night.clone.path / ".karr").write_text("setup: exit 7\n")
    assert "its setup failed with exit=7" in night.call("accept", 1, "--verify", "true", code=3).stdout
    night.remote.hook("update", '[ "$1" != refs/heads/main ]')
    assert "refused the push" in night.call("accept", 1, code=3).stdout
    assert (night.card()["status"], night.branches()) == ("review", ["karr/card-1"])


def test_when_main_moves_during_the_check_the_new_result_is_checked(night, b):
    night.cards({}).drain()
    b.git("pull", "-q", "origin", "main")
    move = f"cd {b.path}; touch theirs; git add theirs; git commit -qm Theirs; git push -q origin main"
    night.call("accept", 1, "--verify", f"echo ran >> {night.fleet.trace}; [ -e theirs ] || ({move})")
    assert (night.fleet.ran(), night.files("main")) == (["ran"] * 2, ["Makefile", "card1", "shared", "theirs"])


@pytest.mark.parametrize("flags", [[], ["--squash"]])
@pytest.mark.parametrize("at", ["refs/heads/main", "refs/karr/tasks/1/data", "refs/heads/karr/card-1"])
@pytest.mark.parametrize("lands", [False, True])
def test_accept_can_be_killed_around_each_push_and_given_again(night, tmp_path, flags, at, lands):
    night.cards({}).drain(SAME_FILE)
    pid = tmp_path / "pid"
    kill = f"if grep -q ' {at}$'; then {until_exists(pid)}; kill -9 $(cat {pid}); exit 1; fi"
    hook = night.remote.hook("post-receive" if lands else "pre-receive", kill)
    process = night.clone.start("accept", 1, *flags)
    pid.with_suffix(".new").write_text(str(process.pid))
    pid.with_suffix(".new").rename(pid)
    finish(process, -9)
    hook.unlink()
    if "card1" in night.files("main"):
        night.commit({"shared": "changed again\n"})
    assert outcomes(night.json("accept", 1, *flags)) == [(1, "accepted")]
    assert night.remote.git("log", "--format=%s", "main").count("Title 1") == 1
    assert (night.card()["status"], night.branches(), night.worktrees()) == ("done", [], [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_accept_that_is_ended_during_its_check_has_changed_nothing(night, tmp_path, number):
    night.cards({}).drain()
    process = night.clone.start("accept", 1, "--verify", f"echo $$ > {tmp_path}/pid; {until_exists(tmp_path / 'end')}")
    check = int(wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
    assert "another accept" in night.call("accept", 1, code=1).stderr
    os.kill(process.pid, number)
    finish(process, 130 if number == signal.SIGINT else -9)
    assert (alive(check), night.card()["status"]) == (number == signal.SIGKILL, "review")
    night.call("accept", 1)
    (tmp_path / "end").touch()
    assert night.worktrees() == []


@pytest.mark.parametrize("merge", ["merge", "merge --squash", "cherry-pick"])
def test_a_branch_that_a_person_has_merged_awaits_no_review_and_is_only_tidied_away(night, merge):
    night.cards({}).drain(SAME_FILE)
    night.commit({"other": "text"})
    night.clone.git(*merge.split(), night.tip())
    main = night.commit({"shared": "2\n"} if merge != "merge --squash" else {"other": "more"})
    assert night.verdicts() == {1: "merged"}
    night.call("accept", 1, "--verify", "false")
    assert (night.tip("main"), night.branches(), night.verdicts()) == (main, [], {1: "done"})


def test_accept_leaves_what_is_not_ready_and_refuses_a_wrong_name_before_anything(night):
    night.cards({}, {"status": "review"}, {}).drain(f'[ "$KARR_TASK" = 1 ] && {{ {GOOD}; }}; true', code=3)
    for wrong in ("9", "other#1", "x"):
        night.call("accept", 1, wrong, code=1)
    assert "card1" not in night.files("main")
    night.call("send-back", 1, "Not yet")
    assert outcomes(night.json("accept", 1, 2, 3, code=3)) == [(1, "left"), (2, "left"), (3, "left")]


def test_no_review_interferes_with_a_step_at_work_and_no_agent_reviews(night, tmp_path):
    night.cards({}).clone.plan(
        ticket(worktree=True, verify=f"touch {tmp_path}/checking; {until_exists(tmp_path / 'end')}")
    )
    process = night.clone.start("chain", "--command", f"{GOOD}; git karr-chain accept 1 2> {tmp_path}/said")
    wait_for((tmp_path / "checking").exists)
    assert "still at work" in night.call("accept", 1, code=3).stdout
    assert "still at work" in night.call("reject", 1, code=1).stderr
    (tmp_path / "end").touch()
    finish(process)
    assert "the agent may not accept" in (tmp_path / "said").read_text()


@pytest.mark.parametrize("by_library", [False, True])
def test_a_question_that_a_review_withdraws_is_in_the_audit(night, by_library):
    night.cards({}).drain('git karr-chain ask --step "$KARR_STEP" "Which way?"', code=4)
    if by_library:
        Cards(night.clone.path).send_back(1, "Go left")
    else:
        night.call("reject", 1)
    newest = call_json(night.clone, "audit")[0]
    assert (newest["action"], newest["detail"]) == ("withdraw", "question #1 of step card-a-1: withdrawn")


def test_a_review_reads_the_steps_of_no_chain_before_the_cards_last(night, monkeypatch):
    for _ in range(3):
        night.clone.plan(shell("earlier"))
    night.cards({}).drain()
    read, whole = [], History.chain
    monkeypatch.setattr(History, "chain", lambda history, entry: read.append(entry.name) or whole(history, entry))
    assert outcomes(Cards(night.clone.path).accept([1])) == [(1, "accepted")]
    assert "" not in read


def test_an_agent_cannot_review_through_the_library(night, monkeypatch):
    cards = Cards(night.cards({}).clone.path)
    monkeypatch.setenv("KARR_ROLE", "agent")
    for review in (lambda: cards.accept([1]), lambda: cards.send_back(1, "Again"), lambda: cards.reject(1)):
        with pytest.raises(KarrError, match="the agent may not"):
            review()


def test_a_card_that_is_sent_back_goes_on_from_its_branch_and_must_change(night, b):
    night.cards({}).drain()
    call(night.clone, "clear", "--name", "drain")
    night.call("send-back", "a#1", "Say it twice", on=b)
    assert (night.card()["status"], "claimed_by" in night.card()) == ("todo", False)
    night.commit({"newer": "on main"})
    night.drain(f'[ "$KARR_RUN" = 2 ] || {{ ls newer && {WRITE}; }}; {HAND_OFF}', on=b)
    assert "has not changed since it was sent back" in night.prompts[2]
    assert (night.remote.git("show", "karr/card-1:card1"), night.json("report", 1)["runs"]) == ("1\n1\n", 3)


def test_a_rejected_card_stays_away_and_so_does_its_work(night):
    night.cards({}, {"depends_on": "[1]"}).drain()
    tip = night.tip()
    assert "a#2 is now blocked" in night.call("reject", 1, "Wrong idea").stderr
    assert (night.card()["status"], night.branches(), night.verdicts()) == (
        "backlog",
        ["karr/card-2"],
        {1: "rejected", 2: "blocked"},
    )
    assert f"Rejected the commit {tip}: Wrong idea" in night.body()
    assert "No card can be picked" in night.drain().stdout
    night.call("accept", 2, code=3)
    for card in (1, 2):
        night.call("reject", card, "--again")
    night.drain(f'echo "$KARR_RUN" > "anew$KARR_TASK"; {HAND_OFF}')
    assert night.files("karr/card-2") == ["Makefile", "anew1", "anew2", "shared"]
    assert night.remote.git("show", "karr/card-1:anew1") == "1\n"


def test_the_note_of_a_retry_is_on_the_card_at_once_or_the_command_says_that_it_is_not(night, fleet):
    night.cards({}).drain()
    call(night.clone, "retry", "card-a-1", "--name", "drain", "--note", "Say it twice")
    assert (night.card()["status"], "Say it twice" in night.body()) == ("todo", True)
    night.drain()
    assert night.remote.git("show", "karr/card-1:card1") == "1\n1\n"
    night.remote.hook("update", 'case "$1" in refs/karr/*) exit 1; esac')
    assert "not on card 1 yet" in call(night.clone, "retry", "card-a-1", "--name", "drain", "--note", "No").stderr


def test_a_laptop_sees_what_an_agent_did(night, b):
    said = night.cards({}).drain(f"{GOOD}; printf 'All \\033[31mdone\\n'", "--verify", "ls card1").stdout
    assert "requeued" not in said
    assert "Title 1: done -- card 1 moved to review, and passed its check; 1 file +1 -0" in said
    shown = night.call("report", 1, "--diff", on=b).stdout
    for part in ("Title 1", "review", "passed: ls card1", "| Did 1", "| All done", "1 file +1 -0", "+++ b/card1"):
        assert part in shown
    call(night.clone, "clear", "--name", "drain", "--forget")
    assert night.verdicts(on=b) == {1: "review"}


def test_the_library_reviews_too(night):
    night.cards({}, {}, {}).drain()
    cards = Cards(night.clone.path)
    assert "+++ b/card1" in cards.report(1, diff=True)["diff"]
    assert outcomes(cards.accept([1], verify="ls card1")) == [(1, "accepted")]
    assert (cards.send_back(2, "More")["status"], cards.reject(3)["status"]) == ("todo", "backlog")
    assert [card["id"] for card in cards.import_list("- Title 1\n- New")] == [4]
    with pytest.raises(KarrError, match="no card 9"):
        cards.reject(9)


@pytest.mark.parametrize("has_hub", [True, False])
def test_a_commit_that_was_sent_back_does_not_land_in_place_of_a_fix_that_was_never_pushed(night, has_hub):
    night.cards({}).drain()
    night.call("send-back", 1, "Wrong")
    hook = night.remote.hook("update", '[ "$1" != refs/heads/karr/card-1 ]')
    night.drain(code=3)
    hook.unlink()
    if not has_hub:
        call(night.clone, "clear", "--name", "drain", "--forget")
    assert outcomes(night.json("accept", 1, code=3)) == [(1, "left")]
    assert outcomes(night.json("accept", 1, "--anyway")) == [(1, "accepted")]


def test_work_that_was_deleted_by_hand_does_not_land_through_a_card_that_built_on_it(night):
    night.cards({}, {"depends_on": "[1]"}).drain()
    night.remote.git("branch", "-D", "karr/card-1")
    night.call("board", "move", 1, "todo")
    night.drain(f"touch better; {HAND_OFF}")
    assert outcomes(night.json("accept", 1, 2, code=3)) == [(1, "accepted"), (2, "left")]
    night.call("send-back", 2, "Use the new one")
    assert "`reject 2 --again`" in night.drain(code=3).stdout
    assert (len(night.prompts), "card1" in night.files("main")) == (3, False)


def test_a_card_that_built_on_an_earlier_commit_of_a_squashed_one_lands(night, b):
    night.cards({}, {"depends_on": "[1]"}).drain()
    night.call("send-back", 1, "Other words")
    night.drain(f"echo other > card1; {HAND_OFF}")
    night.call("accept", 1, "--squash")
    night.call("accept", 2, "--squash", on=b)
    assert night.remote.git("show", "main:card1", "main:card2") == "other\n2\n"


def test_a_merge_that_the_agent_leaves_unresolved_is_not_taken(night):
    night.cards({}).drain(SAME_FILE)
    night.commit({"shared": "main\n"})
    night.call("accept", 1, code=3)
    night.drain(f'$(printf %s "$PROMPT" | grep -o "git merge [0-9a-f]*"); {HAND_OFF}', code=3)
    assert "has conflict markers in shared" in night.prompts[2]


def test_undone_work_is_not_merged_and_an_accepted_card_cannot_be_rejected(night):
    night.cards({}, {}).drain(
        f'[ "$KARR_TASK" = 2 ] || {{ {WRITE}; {COMMIT}; git revert HEAD; exit; }}; {GOOD}', code=None
    )
    assert outcomes(night.json("accept", 1, 2, code=3)) == [(1, "left"), (2, "accepted")]
    night.call("reject", 1)
    assert "nothing to reject" in night.call("reject", 2, code=1).stderr


def test_finished_work_that_only_lacks_its_hand_off_needs_no_further_change(night):
    night.cards({}).drain(f'[ "$KARR_RUN" != 1 ] || {WRITE}', "--wait", code=3)
    night.call("send-back", 1, "Just hand it off")
    night.drain(HAND_OFF)
    assert "cannot be run" in night.call("accept", 1, "--verify", "mkae test", code=3).stdout
    assert night.verdicts() == {1: "review"}


def test_a_branch_that_was_reset_to_main_is_not_merged(night):
    night.cards({}).drain()
    night.remote.git("branch", "-f", "karr/card-1", "main")
    assert (night.verdicts(), outcomes(night.json("accept", 1, code=3))) == ({1: "review"}, [(1, "left")])


def test_the_settings_of_a_subfolder_count_from_there(night):
    night.commit({"web/.karr": "verify: ls unit/test\nprotect: [unit/test]\n", "web/unit/test": "text"})
    folder, agent = night.cards({}, {}).clone.path / "web", f'[ "$KARR_TASK" = 1 ] || echo >> unit/test; {GOOD}'
    night.clone.run("drain", folder, "--worktree", "--command", agent, code=3)
    assert night.verdicts() == {1: "review", 2: "failed"}
    assert "no check" not in night.clone.run("accept", 1, cwd=folder).stdout


def test_a_blocked_card_stays_in_the_report_after_its_chain_has_gone(night):
    night.cards({}).drain(HAND_OFF, code=3)
    call(night.clone, "clear", "--name", "drain", "--forget")
    assert (night.verdicts(), "karr/card-1 is empty" in night.call("report").stdout) == ({1: "blocked"}, True)


def test_perl_reads_what_an_import_and_a_review_write(night, tmp_path):
    (tmp_path / "list.md").write_text("- 1: yes\n- no: ü # [x]\n  ---\n  depends on 1: yes")
    night.cards().call("board", "import", tmp_path / "list.md", "--status", "todo", "--tags", "null")
    night.drain()
    night.call("send-back", 2, "More")
    fields = as_perl_reads(night.remote.read(card_ref(2)).encode())
    assert (fields["title"], fields["tags"], list(map(int, fields["depends_on"]))) == ("no: ü # [x]", ["null"], [1])
    assert (fields["built_on"], fields["sent_back"].split()[2]) == (f"1:{night.tip()}", night.tip("karr/card-2"))
