"""What is pushed for a card is what was checked: no less, and nothing of the user's."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.boards import BOARD, ticket
from tests.support.command_line import call
from tests.support.fleet import Repository, shell
from tests.support.library import tick
from tests.support.night import COMMIT, GOOD, HAND_OFF, WRITE


def fresh_clone(night):
    options = ["-c", "protocol.file.allow=always", "clone", "-q", "--recurse-submodules"]
    Repository(night.fleet.root).git(*options, f"file://{night.remote.path}", "fresh")
    return night.fleet.root / "fresh"


@pytest.fixture
def lfs(night):
    if not shutil.which("git-lfs"):
        pytest.skip("git-lfs is not installed")
    night.clone.git("lfs", "install", "--skip-repo")
    night.commit({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    return night.cards({})


@pytest.fixture
def nested(night, fleet):
    """A project with the submodule `lib`."""
    library = fleet.clone("library", fleet.bare("lib.git").path)
    (library.path / "code").write_text("one\n")
    library.git("add", "code")
    library.git("commit", "-m", "Library")
    library.git("push", "origin", "main")
    night.clone.git("-c", "protocol.file.allow=always", "submodule", "add", fleet.root / "lib.git", "lib")
    night.commit({"shared": "with a library\n"})
    return night.cards({})


def test_without_a_default_branch_the_only_one_is_used_and_never_the_users_head(night):
    night.remote.git("symbolic-ref", "HEAD", "refs/heads/master")
    night.commit({"private": "mine"}, push=False)
    night.cards({}, {"status": "backlog"}).drain()
    assert night.files() == ["Makefile", "card1", "shared"]
    night.call("accept", 1)
    assert "card1" in night.files("main")

    night.remote.git("branch", "second", "main")
    night.call("board", "move", 2, "todo")
    assert "git symbolic-ref HEAD" in night.drain(code=3).stdout
    assert (len(night.prompts), night.branches()) == (1, [])


@pytest.mark.parametrize("taking", ["git merge -q main", "git rebase -q main", "git merge -q side"])
def test_an_agent_cannot_take_the_users_unpushed_commits_along(night, taking):
    private = night.commit({"private": "mine"}, push=False)
    if "side" in taking:
        night.clone.git("branch", "side")
        night.clone.git("reset", "--hard", "HEAD^")
    assert private[:12] in night.cards({}).drain(f"{WRITE}; {COMMIT}; {taking}; {HAND_OFF}", code=3).stdout
    assert private not in night.remote.git("rev-list", "--all")
    assert (Path(night.worktrees()[0]) / "card1").exists()


def test_lfs_content_is_pushed_and_a_fresh_clone_works_after_accept(lfs, b):
    lfs.drain(f"echo large > data.bin; {HAND_OFF}", "--verify", "grep large data.bin")
    assert "git-lfs" in lfs.remote.git("show", "karr/card-1:data.bin")
    lfs.call("accept", 1, "--verify", "grep large data.bin", on=b)
    assert (fresh_clone(lfs) / "data.bin").read_text() == "large\n"
    assert not (b.path / ".git/hooks/pre-push").exists()


def test_a_pointer_whose_content_is_nowhere_is_not_delivered(lfs):
    said = lfs.drain(f"git lfs pointer --file Makefile > data.bin; {HAND_OFF}", code=3)
    assert "LFS" in said.stdout
    assert lfs.branches() == []


def test_a_submodule_is_checked_out_and_a_pushed_commit_in_it_lands(nested, b):
    bump = "(cd lib; echo two >> code; git commit -qam Two; git push -q origin HEAD:main)"
    nested.drain(f"{bump}; {HAND_OFF}", "--verify", "grep two lib/code && touch lib/built")
    assert nested.worktrees() == []
    nested.call("accept", 1, "--verify", "grep two lib/code", on=b)
    assert (fresh_clone(nested) / "lib/code").read_text() == "one\ntwo\n"


@pytest.mark.parametrize(
    "work",
    [
        "echo two >> lib/code",
        "touch lib/new",
        "cd lib; echo two >> code; git commit -qam Two",
        "git init -q inner; git -C inner commit -qm Inner --allow-empty",
    ],
)
def test_work_in_a_submodule_that_would_be_left_behind_fails_the_step_and_is_kept(nested, work):
    assert "would not be delivered" in nested.drain(f"({work}); {GOOD}", "--verify", "true", code=3).stdout
    assert (len(nested.prompts), nested.branches(), nested.card()["blocked"]) == (1, [], "true")
    call(nested.clone, "clear", "--name", "drain")
    call(nested.clone, "prune")
    assert len(nested.worktrees()) == 1


def test_our_commits_of_code_are_signed_as_the_users_are(night, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    for key, value in {"gpg.format": "ssh", "user.signingkey": tmp_path / "key", "commit.gpgsign": "true"}.items():
        night.clone.git("config", key, value)
    unsigned = "for c in $(git rev-list $3 --not --branches); do git cat-file commit $c | grep -q ^gpgsig || exit; done"
    night.remote.hook("update", f'case "$1 $3" in *" 0000000"*) ;; refs/heads/*) {unsigned};; esac')
    night.cards({}).drain(f"{WRITE}; {HAND_OFF}")
    night.call("accept", 1)
    assert "gpgsig" in night.remote.git("cat-file", "commit", "main")


@pytest.mark.parametrize("left_behind", ["nothing", "a branch", "a worktree"])
def test_a_branch_that_a_reviewer_has_deleted_is_begun_afresh(night, left_behind):
    night.cards({}).drain(f"touch rejected; {HAND_OFF}")
    assert night.branches(night.clone) == []
    if left_behind == "a branch":  # As release 0.2 does.
        night.clone.git("branch", "karr/card-1", night.tip())
    elif left_behind == "a worktree":
        hook = night.remote.hook("update", '[ "$1" != refs/heads/karr/card-1 ]')
        night.call("board", "move", 1, "todo")
        night.drain(f"touch more; {HAND_OFF}", code=3)
        hook.unlink()
    night.remote.git("branch", "-D", "karr/card-1")
    night.call("board", "move", 1, "todo")
    night.drain()
    assert night.files() == ["Makefile", "card1", "shared"]
    assert bool(night.clone.refs("refs/karr-local/kept/")) == (left_behind != "nothing")


def test_a_branch_that_is_deleted_during_a_run_is_not_pushed_again(night):
    night.cards({}).drain()
    night.call("send-back", 1, "More")
    night.drain(f"git -C {night.remote.path} branch -D karr/card-1; {GOOD}", code=3)
    assert (night.branches(), len(night.worktrees())) == ([], 1)


def test_a_later_step_does_not_build_on_a_branch_that_was_deleted(night):
    delete = shell("delete", f"git -C {night.remote.path} branch -D karr/card-1", needs="work")
    night.cards({}, {}).clone.plan(ticket(worktree=True), delete, ticket("next", 2, worktree=True, needs="delete"))
    assert "deleted or rewritten" in tick(night.clone, command=GOOD).text
    assert (night.clone.states()["next"], night.branches()) == ("stale", [])


@pytest.mark.parametrize("finish", [f'{BOARD} move "$KARR_TASK" done', HAND_OFF])
def test_tomorrows_card_starts_from_the_unmerged_branch_that_it_depends_on(night, b, finish):
    night.cards({}, {"status": "backlog", "depends_on": "[1]"}).drain(f"{WRITE}; {finish}")
    assert night.verdicts() == {1: "review"}
    night.call("board", "move", 2, "todo")
    night.drain(on=b)
    assert {"card1", "card2"} <= set(night.files("karr/card-2"))
    assert [row["path"] for row in night.json("report", 2)["diffstat"]["paths"]] == ["card2"]


def test_a_card_gets_both_a_merged_and_an_unmerged_dependency(night):
    night.cards({}, {}, {"status": "backlog", "depends_on": "[1, 2]"}).drain()
    night.call("accept", 1)
    night.call("board", "move", 3, "todo")
    night.drain()
    assert {"card1", "card2", "card3"} <= set(night.files("karr/card-3"))


def test_a_link_to_a_card_of_the_same_board_orders_the_cards(night):
    night.cards({}, {"priority": "critical", "tags": "['needs:a#1']"}).drain()
    assert "card1" in night.files("karr/card-2")


def test_an_agent_that_rebases_onto_main_has_made_only_its_own_commits(night, b):
    b.git("pull", "-q", "origin", "main")
    upstream = (
        f"(cd {b.path}; for i in 1 2 3; do echo $i >> shared; git commit -qam Main; done; git push -q origin main)"
    )
    night.cards({}).drain(f"{WRITE}; {COMMIT}; {upstream}; git pull -q --rebase origin main; {HAND_OFF}")
    report = night.json("report", 1)
    assert (report["commits"], report["diffstat"]["files"]) == ([night.tip()], 1)


SETUP = 'echo run >> "$KARR_CHECKOUT/../setups"; cp "$KARR_CHECKOUT/.env" .; mkdir d; touch "d/a [b]"; echo x >> shared'


@pytest.mark.parametrize("commit", ["true", "git add card1 d; git commit -qm Mine"])
def test_setup_runs_once_in_a_worktree_and_what_it_leaves_is_not_committed(night, commit):
    (night.clone.path / ".env").write_text("secret")
    agent = f"{WRITE}; grep secret .env && touch d/mine; {commit}; {HAND_OFF}"
    night.cards({}).drain(agent, "--setup", SETUP, "--verify", "grep secret .env && grep x shared")
    assert night.files() == ["Makefile", "card1", "d/mine", "shared"]
    assert (night.remote.git("show", "karr/card-1:shared"), night.worktrees()) == ("first\n", [])
    assert (night.fleet.root / "setups").read_text() == "run\n"


def test_an_agent_that_adds_everything_leaves_out_what_setup_made_and_one_that_forces_it_fails(night):
    agent = f'[ "$KARR_TASK" = 1 ] || git add -f .env; {GOOD}'
    night.cards({}, {}).drain(agent, "--setup", "echo secret > .env", code=3)
    assert (night.branches(), night.files()) == (["karr/card-1"], ["Makefile", "card1", "shared"])
    assert "holds .env, which its setup made" in night.step(2)["result"]["detail"]


def test_no_agent_starts_after_a_failed_setup_and_a_retry_sets_up_afresh(night):
    setup = 'touch half\n[ -e "$KARR_CHECKOUT/works" ]\ntouch whole'
    assert "its setup failed with exit=1" in night.cards({}).drain(GOOD, "--setup", setup, code=3).stdout
    assert (night.prompts, night.step().get("runs"), night.card()["status"]) == ([], None, "todo")
    (night.clone.path / "works").touch()
    call(night.clone, "retry", "card", "--name", "drain")
    tick(night.clone, command=f"ls whole && {{ {GOOD}; }}")
    assert night.files() == ["Makefile", "card1", "shared"]


def test_the_steps_of_a_cards_group_know_the_card_and_are_set_up_too(night):
    (night.clone.path / ".karr").write_text("setup: echo made > prepared\n")
    after = shell(
        "tell", 'echo "$KARR_CARD $KARR_CARD_TITLE" $(cat prepared card1) > "$KARR_CHECKOUT/told"', needs="agent"
    )
    group = {
        "id": "w",
        "for_each": {"cards": ["."]},
        "worktree": True,
        "steps": [{"id": "agent", "kind": "ticket"}, after],
    }
    night.cards({"title": "'$(false) \"quoted\"'"}).clone.plan(group)
    tick(night.clone, command=GOOD)
    assert (night.clone.path / "told").read_text() == '1 $(false) "quoted" made 1\n'


def test_a_rejected_branch_that_the_reviewer_had_checked_out_is_not_built_on(night):
    night.cards({}).drain(f"touch rejected; {HAND_OFF}")
    night.clone.git("checkout", "-qb", "karr/card-1", night.tip())
    night.call("reject", 1, "--again")
    night.drain(code=3)
    night.clone.git("checkout", "-q", "main")
    call(night.clone, "retry", "card", "--name", "drain")
    tick(night.clone, command=GOOD)
    assert night.files() == ["Makefile", "card1", "shared"]


def test_a_private_commit_is_known_after_a_rebase_and_on_another_remote(night, fleet):
    night.commit({"newer": "public"})
    night.clone.git("reset", "--hard", "HEAD^")
    night.commit({"private": "mine"}, push=False)
    night.clone.git("remote", "add", "backup", fleet.bare("backup.git").path)
    night.clone.git("push", "backup", "main")
    night.cards({}).drain(f"git reset -q --hard main; git pull -q --rebase origin main; {GOOD}", code=3)
    assert night.branches() == []


def test_the_users_git_settings_hide_nothing_from_a_worktree(nested):
    nested.commit({"far/away": "text"})
    nested.clone.git("sparse-checkout", "set", "elsewhere")
    nested.clone.git("config", "diff.ignoreSubmodules", "all")
    bump = "(cd lib; echo two >> code; git commit -qam Two; git push -q origin HEAD:main)"
    nested.drain(f"cp far/away far/copy; {bump}; {HAND_OFF}")
    assert nested.remote.git("diff", "--name-only", "main", "karr/card-1").split() == ["far/copy", "lib"]


def test_a_fix_round_keeps_the_work_of_the_setup(night):
    setup, check = "ln -s nowhere link && echo x >> shared", "grep x shared && [ $(wc -l < card1) = 2 ]"
    night.cards({}).drain(f"{WRITE}; {HAND_OFF}", "--setup", setup, "--verify", check)
    assert night.remote.git("diff", "--name-only", "main", "karr/card-1").split() == ["card1"]


@pytest.mark.parametrize("leak", ["mv .env env.bak", "git add -f .env"])
def test_an_ignored_file_of_the_setup_is_not_pushed_under_any_name_and_the_agent_can_take_it_back(night, leak):
    night.commit({".gitignore": ".env\n"})
    night.cards({}).drain(f"{leak}; {WRITE}; {HAND_OFF}", "--setup", "echo secret > .env", code=3)
    assert night.branches() == []
    call(night.clone, "retry", "card", "--name", "drain")
    tick(night.clone, command=f"git reset -q --hard main; {GOOD}")
    assert night.remote.git("log", "--format=", "--name-only", "main..karr/card-1").split() == ["card1"]
