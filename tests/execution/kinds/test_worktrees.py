"""Code follows its card from step to step and from machine to machine, and no agent's work is lost on the way."""

from pathlib import Path

import pytest

from tests.support.boards import BOARD, make_board, ticket
from tests.support.command_line import call, status_by_step
from tests.support.fleet import finish, shell, until_exists, wait_for
from tests.support.library import tick

COMMIT = 'echo "$KARR_TASK" > "card$KARR_TASK"; git add -A; git commit -qm "Card $KARR_TASK"'
HAND_OFF = f'{BOARD} handoff "$KARR_TASK"'


@pytest.fixture
def project(fleet, a):
    """Clone `a`, with one commit and a board of three cards, which the remote has too."""
    a.git("commit", "--allow-empty", "-m", "First")
    a.git("push", "origin", "main")
    make_board(fleet.remote, cards=[{}] * 3)
    return a


def files(repository, name="karr/card-1"):
    return repository.git("ls-tree", "--name-only", name).split()


def worktrees(machine):
    lines = machine.git("worktree", "list", "--porcelain").splitlines()
    return [Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")][1:]


def test_a_card_is_worked_beside_the_users_checkout_and_another_machine_builds_on_it(fleet, project, b):
    for name in ("staged", "untracked"):
        (project.path / name).write_text("mine")
    project.git("add", "staged")

    def users_own():
        index = (project.path / ".git/index").read_bytes()
        return index, project.git("--no-optional-locks", "status", "-sb"), project.refs("refs/heads/main")

    before = users_own()
    b.configure(machine="far")
    project.plan(ticket(worktree=True), shell("test", "cat card1 loose", needs="work", worktree=True, runs_on="far"))
    tick(project, command=f"{COMMIT}; touch loose; {HAND_OFF}")
    commit = fleet.remote.git("rev-parse", "karr/card-1").strip()
    assert project.steps()["work"]["result"]["outputs"] == {"branch": "karr/card-1", "commit": commit}
    assert files(fleet.remote) == ["card1", "loose"]
    assert (users_own(), project.states()) == (before, {"work": "done", "test": "pending"})
    tick(b)
    assert b.states() == {"work": "done", "test": "done"}
    assert worktrees(project) == worktrees(b) == []


def test_needs_that_conflict_stop_only_the_step_that_joins_them(fleet, project):
    first, second = (ticket(id, number, worktree=True) for id, number in (("one", 1), ("two", 2)))
    joined = ticket("both", 3, worktree=True, needs=["one", "two"])
    project.plan(first, second, joined, shell("other", "grep 2 same", needs="two", worktree=True))
    tick(project, command=f'echo "$KARR_TASK" > same; {HAND_OFF}')
    assert project.states() == {"one": "done", "two": "done", "both": "failed", "other": "done"}
    assert "step two conflict with those of step one, in same" in project.steps()["both"]["result"]["detail"]
    assert [fleet.remote.git("show", f"karr/card-{number}:same") for number in (1, 2)] == ["1\n", "2\n"]


def test_a_refused_branch_fails_its_card_and_keeps_the_work_for_a_retry(fleet, project):
    hook = fleet.remote.hook("update", '[ "$1" != refs/heads/karr/card-1 ]')
    project.plan(ticket(worktree=True), ticket("other", 2, worktree=True))
    tick(project, command=f"{COMMIT}; {HAND_OFF}")
    assert project.states() == {"work": "failed", "other": "done"}
    [kept] = worktrees(project)
    assert (kept / "card1").exists()
    assert str(kept) in project.steps()["work"]["result"]["detail"]
    hook.unlink()
    call(project, "retry", "work")
    tick(project, command="false")
    assert (project.states()["work"], files(fleet.remote), worktrees(project)) == ("done", ["card1"], [])


def test_an_agent_that_strays_onto_a_users_branch_changes_neither_that_nor_its_own_work(fleet, project):
    project.git("branch", "mine")
    project.plan(ticket(worktree=True))
    tick(project, command=f"{COMMIT}; git checkout -q mine; touch loose; {HAND_OFF}")
    assert project.git("rev-parse", "mine") == project.git("rev-parse", "main")
    assert (project.states(), files(fleet.remote)) == ({"work": "done"}, ["card1", "loose"])


def test_unfinished_work_is_pushed_and_another_machine_goes_on_with_it(fleet, project, b):
    project.plan(ticket(worktree=True))
    tick(project, command=f"touch half; {BOARD} note 1 Begun")
    assert (project.states(), files(fleet.remote)) == ({"work": "pending"}, ["half"])
    tick(b, command=f"mv half whole && {HAND_OFF}")
    assert (b.states(), files(fleet.remote)) == ({"work": "done"}, ["whole"])


def test_without_a_worktree_a_later_step_runs_only_where_the_commit_is(project, b):
    b.configure(machine="far")
    b.git("pull", "origin", "main")
    project.plan(ticket(), shell("test", needs="work", repo=".", runs_on="far"))
    tick(project, command=f"{COMMIT}; {HAND_OFF}")
    commit = project.git("rev-parse", "HEAD")[:12]
    assert f"does not hold the commit {commit}" in tick(b).text
    assert b.states()["test"] == "pending"
    assert commit in str(status_by_step(b)["test"])
    b.git("pull", project.path, "main")
    tick(b)
    assert b.states()["test"] == "done"


def test_no_agent_starts_on_another_cards_leftovers(solo):
    make_board(solo, cards=[{}, {}]).plan(ticket("one"), ticket("two", 2))
    agent = f"[ $KARR_TASK = 1 ] && touch half || {{ {COMMIT}; {HAND_OFF}; }}"
    assert "card 1 has left uncommitted changes" in tick(solo, command=agent).text
    assert solo.states() == {"one": "failed", "two": "pending"}
    (solo.path / "half").unlink()
    tick(solo, command=agent)
    assert (solo.states()["two"], files(solo, "HEAD")) == ("done", ["card2"])


def test_a_check_waits_while_the_checkout_lacks_the_commit_that_it_is_about(solo):
    solo.git("commit", "--allow-empty", "-m", "First")
    make_board(solo).plan(ticket(verify="true"))
    tick(solo, command=f"git checkout -qb fix; {COMMIT}; {HAND_OFF}; git karr-chain pause")
    solo.git("checkout", "main")
    call(solo, "resume")
    assert "no longer holds the commit" in tick(solo).text
    solo.git("checkout", "fix")
    tick(solo)
    assert solo.states() == {"work": "done"}


def night(machine, command, **options):
    """Replace the chain with one whose step fails in a worktree, and run that."""
    machine.plan(shell("x", f"{command}; false", worktree=True), **options)
    tick(machine)


def test_of_failed_nights_only_the_worktrees_with_work_stay_and_the_last_one_to_inspect(project):
    (project.path / ".git/info/exclude").write_text("*.log\n")
    night(project, "true")
    assert worktrees(project) == [] and "is kept" not in project.steps()["x"]["result"]["detail"]
    for command in ("touch 1.log", "touch untracked", "touch committed; git add .; git commit -qm Mine", "touch 2.log"):
        night(project, command)

    def left():
        return sorted(path.name for top in worktrees(project) for path in top.glob("[!.]*"))

    assert left() == ["2.log", "committed", "untracked"]
    call(project, "clear")
    call(project, "prune")
    assert left() == ["committed", "untracked"] and len(worktrees(project)) == 2


def test_a_merge_that_was_made_for_a_step_is_not_its_own_work(project):
    (project.path / ".git/info/exclude").write_text("*.log\n")
    makers = [shell(id, f"touch {id}; git add .; git commit -qm {id}", worktree=True) for id in ("one", "two")]
    project.plan(*makers, shell("both", "touch 1.log; false", worktree=True, needs=["one", "two"]))
    tick(project)
    [kept] = worktrees(project)
    assert (kept / "one").exists() and (kept / "two").exists()
    night(project, "true")
    assert worktrees(project) == []


def test_a_cards_unpushed_commits_keep_their_worktree_after_the_chain_has_gone(fleet, project):
    fleet.remote.hook("update", '[ "$1" != refs/heads/karr/card-1 ]')
    project.plan(ticket(worktree=True))
    tick(project, command=f"{COMMIT}; {HAND_OFF}")
    call(project, "clear")
    call(project, "prune")
    assert [(top / "card1").exists() for top in worktrees(project)] == [True]


def test_another_hub_leaves_the_worktree_of_a_running_step_alone(fleet, project, solo):
    project.plan(fleet.traced("x", f"{until_exists(fleet.root / 'go')}; test -e .git", worktree=True))
    ticking = project.start("chain")
    wait_for(fleet.ran)
    call(solo, "prune")
    (fleet.root / "go").touch()
    finish(ticking)
    assert project.states() == {"x": "done"}


def test_the_locks_of_worktrees_do_not_pile_up(project):
    night(project, "true")
    before = set(project.path.glob(".git/karr-chain/locks/*"))
    night(project, "true")
    assert set(project.path.glob(".git/karr-chain/locks/*")) == before
