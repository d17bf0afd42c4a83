"""A project with a board, script agents for it, and the commands of an operator's night and morning."""

import json

from .boards import BOARD, card_fields, make_board
from .command_line import call

WRITE = 'echo "$KARR_TASK" >> "card$KARR_TASK"'
COMMIT = 'git add -A; git commit -qm "Card $KARR_TASK"'
HAND_OFF = f'{BOARD} handoff "$KARR_TASK" --note "Did $KARR_TASK"'
GOOD = f"{WRITE}; {COMMIT}; {HAND_OFF}"


class Night:
    """A remote with a first commit and a board, and a clone that is both the hub and the project."""

    def __init__(self, fleet, clone):
        self.fleet, self.remote, self.clone = fleet, fleet.remote, clone
        self._prompts = clone.path.parent / "prompts"
        self.commit({"Makefile": "test:\n\ttrue\n", "shared": "first\n"})

    def cards(self, *cards):
        make_board(self.remote, cards=[{"title": f"Title {n}", **card} for n, card in enumerate(cards, 1)])
        return self

    def commit(self, files, *, push=True):
        """Commit files on main in the user's checkout, and return the commit."""
        if push and self.remote.refs("refs/heads/main"):
            self.clone.git("pull", "-q", "--ff-only", "origin", "main")
        for name, text in files.items():
            (self.clone.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.clone.path / name).write_text(text)
        self.clone.git("add", "--", *files)
        self.clone.git("commit", "-qm", "By the user")
        if push:
            self.clone.git("push", "-q", "origin", "main")
        return self.clone.git("rev-parse", "HEAD").strip()

    def agent(self, script):
        """Wrap a script, so that its prompts are kept."""
        return f'printf "%s\\0" "$PROMPT" >> {self._prompts}; {script}'

    def drain(self, script=GOOD, *flags, code=0, on=None):
        return (on or self.clone).run("drain", ".", "--worktree", "--command", self.agent(script), *flags, code=code)

    def call(self, *arguments, code=0, on=None):
        clone = on or self.clone
        if arguments[0] == "accept":  # It takes over the signals of its process.
            return clone.run(*arguments, code=code)
        return call(clone, *arguments, "--dir", clone.path, code=code)

    def json(self, *arguments, code=0, on=None):
        return json.loads(self.call(*arguments, "--json", code=code, on=on).stdout)

    def verdicts(self, on=None):
        return {int(row["card"]): row["verdict"] for row in self.json("report", on=on)}

    @property
    def prompts(self):
        """The prompt of each run so far."""
        return self._prompts.read_text().split("\0")[:-1] if self._prompts.exists() else []

    def card(self, number=1):
        return card_fields(self.remote, number)

    def body(self, number=1):
        return self.json("board", "show", number)["body"]

    def step(self, number=1):
        return self.clone.steps("drain")[f"card-a-{number}"]

    def files(self, name="karr/card-1"):
        return self.remote.git("ls-tree", "-r", "--name-only", name).split()

    def tip(self, name="karr/card-1"):
        return self.remote.git("rev-parse", name).strip()

    def branches(self, repository=None):
        return (repository or self.remote).git("for-each-ref", "--format=%(refname:short)", "refs/heads/karr").split()

    def worktrees(self):
        lines = self.clone.git("worktree", "list", "--porcelain").splitlines()
        return [line.removeprefix("worktree ") for line in lines if line.startswith("worktree ")][1:]
