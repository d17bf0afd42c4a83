"""The usage text of every command. The parser, `-h` and the manual page all come from this table."""

import textwrap
from typing import NamedTuple

from ..model.words import PROGRAM


class Command(NamedTuple):
    """One row of the table of commands."""

    handler: str
    """The function that carries the command out, as `module.function` in this package."""
    arguments: str
    summary: str
    options: str = ""


COMMON = """\
--hub DIR  The hub. Default: $KARR_HUB, hub: in the config, or the repository you stand in.
--config FILE  The config. Default: $KARR_CONFIG, or ~/.config/karr-foundation/config.yml.
--json  Print JSON.
-q, --quiet  Print only what newly needs a person.
-v, --verbose  Say more; a tick also shows the output of its steps.
-h, --help  Show this text.
"""

_NAME = "--name NAME  A named chain instead of the default one.\n"
_NO_SYNC = "--no-sync  Show this clone as it is, without a pull.\n"
_READ = _NAME + _NO_SYNC
_ON = "--on MACHINE  For a job with each_machine: the runs of this machine.\n"
_PAST = _READ + "--chain ID  A past chain, by its id or the start of it, such as its date.\n" + _ON
_SIGN = "--sign  Sign the chain with git's user.signingkey.\n"
_SIGN_JOBS = "--sign  Sign each job with git's user.signingkey.\n"
_PARAM = "-p, --param NAME=VALUE  Give a parameter its value. Repeat it for each.\n"
_REPLACE = "--force  Replace the chain even if a step is running.\n"
_TICK = """\
--jobs N  Steps to run at once. Default: concurrent in the config, or 1.
--command CMD  Work cards with this command instead of the configured agents.
"""
_DIR = "--dir DIR  The board's repository. Default: the one you stand in.\n"
_EDIT = _DIR + "--claim NAME  Claim the card under this name. Default: $KARR_CLAIM, where a claim is required.\n"
_CARD_TEXT = """\
--title TEXT  The card's title.
--body TEXT  What is to be done.
--body-file FILE  Read that from a file, or from standard input for -.
--depends-on IDS  Cards of this board that come first, separated by commas.
"""
_NEW_CARD = """\
--status STATUS  Default: the board's, usually backlog.
--priority PRIORITY  Default: the board's, usually medium.
--tags LIST  Separated by commas.
"""

GROUPS: dict[str, dict[str, Command]] = {
    "Plan and run": {
        "plan": Command(
            "plan.plan",
            "[FILE]",
            "Check a chain and store it; standard input without a file",
            _NAME
            + _PARAM
            + "--input FILE  The same as FILE.\n--dry-run  Check it, and store nothing.\n"
            + "--amend  Change the chain in place; only changed steps, and those after them, run again.\n"
            + "--job NAME  With --amend: take this job's present document and source, and retry the failed steps.\n"
            + _REPLACE
            + _SIGN,
        ),
        "chain": Command(
            "tick.chain",
            "",
            "One tick: run what is ready, in every chain (alias: tick)",
            "--name NAME  Only this chain.\n--dry-run  Say what would run; pull and write nothing.\n"
            + "--for DURATION  Claim nothing new after that long.\n"
            + _TICK
            + "--force  Accepted for Perl karr's sake; it changes nothing.\n",
        ),
        "run": Command(
            "tick.run",
            "FILE",
            "Store a chain, and run its steps until no more can run here",
            _NAME + _PARAM + "--wait  Also wait for other machines and for answers.\n" + _TICK + _REPLACE + _SIGN,
        ),
    },
    "Command a fleet": {
        "work": Command(
            "work.work",
            "",
            "Be a worker: run all chains and jobs without end; one in each clone",
            _TICK.replace("or 1.", "or one of each chain.")
            + "--for DURATION  Claim nothing new after that long, and exit.\n",
        ),
        "exec": Command(
            "ad_hoc.execute",
            "COMMAND...",
            "Run a command once on each worker with a label",
            "--on LABEL  The label; several, separated by commas, must all fit.\n"
            + "--start-within DURATION  A machine that has not started by then never will. Default: 1m.\n"
            + "--timeout DURATION  How long the command may take. Default: 30m.\n"
            + "--share-output  Print the whole output, and not only its last 8 KiB.\n"
            + _SIGN,
        ),
        "machine list": Command("fleet.list_machines", "", "The workers, and what each runs", _NO_SYNC),
        "machine pause": Command(
            "fleet.pause",
            "NAME",
            "Let a machine claim nothing but the clean-ups that it owes",
            "--for DURATION  End the pause after that long.\n",
        ),
        "machine resume": Command("fleet.resume", "NAME", "Undo a machine's pause"),
        "machine forget": Command("fleet.forget", "NAME", "Remove a machine's record, and fail the steps tied to it"),
        "pool list": Command("fleet.list_pools", "", "The pools, and who holds them", _NO_SYNC),
        "pool free": Command(
            "fleet.free_pool",
            "NAME",
            "Free the places of steps that were lost or replaced",
            "--force  Also those of steps that the hub shows running.\n",
        ),
    },
    "Keep jobs": {
        "job sync": Command(
            "job_sync.sync",
            "DIR",
            "Store the jobs of a committed folder, with its scripts",
            "--from REV  The commit to read. Default: HEAD.\n"
            + "--set NAME  The name of these jobs as a whole. Default: the folder's path in its repository.\n"
            + "--prune  Remove the set's jobs that have left the folder.\n"
            + "--dry-run  Check the jobs and print the diff, and store nothing.\n"
            + "--force  Even if the commit does not follow the set's last, a job is another set's, or signatures go.\n"
            + _SIGN_JOBS,
        ),
        "job add": Command(
            "jobs.add",
            "FILE",
            "Store the jobs of one file, without a source",
            "--dry-run  Check them, and store nothing.\n" + _SIGN_JOBS,
        ),
        "job import": Command(
            "job_import.import_crontab",
            "[FILE]",
            "Print a crontab as a file of jobs; standard input without a file",
            "--system  The lines name a user, as in /etc/crontab and /etc/cron.d.\n",
        ),
        "job list": Command("jobs.list_jobs", "", "Each job's next time and last result", _NO_SYNC),
        "job show": Command("jobs.show", "NAME", "One job, with its document", _NO_SYNC),
        "job start": Command(
            "jobs.start",
            "NAME",
            "Start a job now, or in its turn",
            _PARAM
            + "--queue  If the job is still going or paused, wait in the hub and begin later.\n"
            + "--key KEY  With --queue: replace the waiting start that has this key.\n"
            + "--on MACHINE  For a job with each_machine: only on this machine.\n"
            + "--wait  Block until its chain is done, has failed or is overdue.\n",
        ),
        "job unqueue": Command("queues.unqueue", "NAME [ID]", "Drop one waiting start of a job, or all"),
        "job remove": Command("jobs.remove", "NAME", "Remove a job, and keep its history"),
    },
    "Leave work to agents": {
        "drain": Command(
            "drain.drain",
            "[REPO...]",
            "Have agents work every card that can be picked",
            "--name NAME  The chain's name. Default: drain.\n"
            + "--status LIST  Only cards in these statuses.\n"
            + "--worktree  Work each card in a worktree and on a branch of its own.\n"
            + "--verify CMD  A command that must pass after each hand-off.\n"
            + "--fix-rounds N  How often a failed check goes back to the agent. Default: 2.\n"
            + "--setup CMD  A command that prepares each new worktree.\n"
            + "--protect LIST  Patterns of paths that no agent may change, separated by commas.\n"
            + "--allow-empty  Let a card in a worktree be done with no change.\n"
            + "--share-output  Let every clone read the agents' and the checks' whole output.\n"
            + "--max-parallel N  Cards at once in the whole fleet; --jobs follows it.\n"
            + "--max-failures N  Begin no further card once more than that many have failed.\n"
            + "--cost-usd AMOUNT  Start no further agent once the runs have cost that much.\n"
            + "--agent-runs N  Start no further agent after that many runs.\n"
            + "--wait  Also wait for other machines, for answers, and for an agent that rests.\n"
            + "--dry-run  List the cards, and store nothing.\n"
            + _TICK
            + _REPLACE
            + _SIGN,
        ),
        "report": Command(
            "report.report",
            "[CARD]",
            "What agents have done, and what needs you; or all about one card",
            _DIR
            + _NO_SYNC
            + "--since DURATION  How far to look back. Default: 1d.\n--diff  With a CARD: show its changes too.\n",
        ),
        "accept": Command(
            "review.accept",
            "CARD...",
            "Merge, check and push each card's branch; exits 3 unless all land",
            _DIR
            + "--verify CMD  The check of each merged result. Default: verify in the repository's .karr.\n"
            + "--squash  Land each card as one commit, and not as a merge.\n"
            + "--anyway  Land even a card that is blocked, is not handed off, or holds other cards' work.\n",
        ),
        "send-back": Command("review.send_back", "CARD NOTE", "Have an agent go on with a card, given a note", _DIR),
        "reject": Command(
            "review.reject",
            "CARD [NOTE]",
            "Delete a card's branch, and move the card to the backlog",
            _DIR + "--again  Have an agent begin the card afresh instead.\n",
        ),
        "sweep": Command(
            "sweep.sweep",
            "",
            "What karr-foundation does without a command: work the config's boards",
            "--status  Only show how each board stands.\n--dry-run  Say which cards would be worked.\n"
            + "--command CMD  Work cards with this command instead of the configured agents.\n"
            + "--force  Run on_drained even on an unchanged board, or after its last round.\n",
        ),
    },
    "See": {
        "health": Command(
            "health.health",
            "",
            "All that needs a person; exits 3 if there is a problem",
            _NO_SYNC + "--prometheus  Print metrics in the text format of Prometheus.\n",
        ),
        "list": Command(
            "chains.list_chains",
            "",
            "The hub's chains",
            _NO_SYNC + "--check  Exit 3 if any chain or job needs a person, 4 if a chain is unfinished.\n",
        ),
        "history": Command(
            "history.history",
            "",
            "Chains, live and past; with --name, how each step did",
            "--name NAME  Only the chains of this name.\n"
            + _NO_SYNC
            + _ON
            + "--limit N  At most that many. Default: 20, or all with --json.\n",
        ),
        "audit": Command(
            "audit.audit",
            "",
            "Who has changed, started, steered or answered what",
            "--name NAME  Only this job, chain, machine or pool.\n"
            + "--since DURATION  How far to look back. Default: all that is kept.\n"
            + "--diff  Show what each job add and job remove did to the document.\n"
            + _NO_SYNC,
        ),
        "export": Command(
            "history.export",
            "",
            "Print a chain as a document that plan takes",
            _PAST + "--keep-done  Mark finished steps done, with their outputs.\n",
        ),
        "status": Command(
            "status.status",
            "",
            "Where a chain stands, and why each step waits",
            _PAST
            + "--all  Every step, however many there are.\n"
            + "--check  Exit 0 only if the chain is done; 3 if it failed or is late, 4 if it is unfinished.\n"
            + "--max-age DURATION  As --check, and exit 3 if the chain was planned longer ago than that.\n",
        ),
        "show": Command("chains.show", "STEP", "Everything about one step", _PAST),
        "graph": Command("graph.graph", "", "Draw a chain", _PAST + "--format FORMAT  text, dot or mermaid.\n"),
        "runs": Command("runs.runs", "", "The runs that have a log", _READ + "--all  Not only the newest 20.\n"),
        "log": Command("runs.log", "[RUN]", "The log of one run; the newest without RUN", _READ),
        "output": Command(
            "output.output",
            "STEP",
            "What a step printed",
            _PAST
            + "-f, --follow  Go on until the step has ended.\n--tail N  Only the last N lines.\n"
            + "--attempt N  An earlier attempt.\n--agent  The agent's latest run, and not its check.\n",
        ),
        "web": Command(
            "web.web",
            "",
            "Serve a web page for watching, approving and steering",
            "--port N  Default: 8470; 0 picks a free one.\n"
            + "--listen ADDRESS  Default: 127.0.0.1.\n"
            + "--allow-host LIST  Further names by which the page is reached, as behind a proxy.\n"
            + "--read-only  Refuse every change.\n"
            + "--user-header NAME  The header in which a proxy says who is logged in.\n",
        ),
        "wait": Command(
            "chains.wait",
            "",
            "Block until the chain is done, has failed or is overdue",
            _READ + "--timeout DURATION  Give up after that long, with exit 4.\n",
        ),
    },
    "Steer": {
        "retry": Command(
            "steer.retry",
            "STEP...",
            "Have steps run again",
            _NAME
            + "--downstream  Also every step after them.\n--force  Even a running step, which may then run twice.\n"
            + "--note TEXT  Send a ticket step's card back to the agent, with this note.\n",
        ),
        "skip": Command("steer.skip", "STEP...", "Mark steps done without running them", _NAME),
        "cancel": Command(
            "steer.cancel",
            "[STEP...]",
            "Fail steps, and stop them wherever they run",
            _NAME
            + "--on MACHINE  For a job with each_machine: ask this machine. Without STEP, all is cancelled.\n"
            + "--chain ID  With --on: the chain, if it has begun since the machine's last news.\n",
        ),
        "pause": Command("steer.pause", "", "Let no machine start a step of the chain", _NAME),
        "resume": Command("steer.resume", "", "Undo a pause", _NAME),
    },
    "Ask and answer": {
        "ask": Command(
            "mailbox.ask",
            "QUESTION",
            "Put a question into the mailbox",
            _NAME
            + "--step STEP  The question step that waits for the answer.\n"
            + "--options LIST  The answers allowed, separated by commas.\n"
            + "--context TEXT  Background for whoever answers.\n"
            + "--wait DURATION  The question is overdue after that long.\n"
            + "--policy POLICY  When it is overdue: block (the default), use_default or escalate_to_ai.\n"
            + "--default ANSWER  The answer under use_default.\n",
        ),
        "answer": Command(
            "mailbox.answer",
            "ID ANSWER",
            "Answer a question",
            "--note TEXT  Stored with the answer.\n--force  Allow an answer outside the options, or a second one.\n"
            + "--sign  Sign the answer with git's user.signingkey, as a step with approvers requires.\n"
            + "--subject HASH  With --sign: refuse unless the question still has this subject.\n",
        ),
        "questions": Command(
            "mailbox.questions",
            "",
            "The questions that wait for an answer",
            "--name NAME  Only those of this chain.\n" + _NO_SYNC + "--all  Answered and spent ones too.\n",
        ),
        "withdraw": Command("mailbox.withdraw", "ID", "Delete a question"),
    },
    "Upkeep": {
        "sync": Command(
            "sync.sync",
            "",
            "Pull the hub, and publish what is only here",
            "--restore  If the remote has gone back in time, put back what this clone has seen.\n"
            + "--accept-remote  If it has, go on from its state, and repeat work.\n"
            + "--dry-run  With --restore, list what would be put back, and change nothing.\n",
        ),
        "prune": Command(
            "upkeep.prune",
            "",
            "Drop old run logs, questions and output, and fold finished chains",
            "--keep-days N  Days of runs to keep; 0 for no limit. Default: 14, counted from when this clone saw them.\n"
            + "--keep-runs N  The most runs to keep, and outputs of each name; 0 for no limit. Default: 500.\n",
        ),
        "clear": Command(
            "upkeep.clear",
            "",
            "Move a chain into the history",
            _NAME
            + "--force  Even if a step is running.\n"
            + "--forget  Drop the history of that name too, and its documents in the audit.\n",
        ),
        "doctor": Command(
            "doctor.doctor",
            "",
            "Check this machine, and print crontab lines",
            "--systemd  Print only a systemd unit for a worker.\n",
        ),
        "completion": Command("completion.completion", "SHELL", "Print the completion script for bash or zsh"),
        "schema": Command("upkeep.schema", "NAME", "Print a JSON Schema: chain, config, step, header, question, ..."),
    },
    "Keep a board": {
        "board init": Command(
            "board.init",
            "",
            "Make a board in a repository",
            _DIR
            + "--name NAME  The board's name.\n"
            + "--statuses LIST  Its columns, separated by commas; the last is terminal.\n",
        ),
        "board add": Command(
            "board.add",
            "[TITLE]",
            "Add a card",
            _EDIT
            + _CARD_TEXT
            + _NEW_CARD
            + "--needs LINKS  Cards on other boards, as BOARD#ID, separated by commas.\n",
        ),
        "board import": Command(
            "board.import_list",
            "FILE",
            "Add the new cards of a Markdown list, or of issues as JSON",
            _DIR + _NEW_CARD + "--dry-run  List the cards, and add none.\n",
        ),
        "board edit": Command(
            "board.edit",
            "ID",
            "Change what a card says",
            _EDIT
            + _CARD_TEXT
            + "--priority PRIORITY  Its new priority.\n--tags LIST  Its new tags, separated by commas.\n",
        ),
        "board list": Command(
            "board.list_cards",
            "",
            "The cards that are not finished",
            _DIR + _NO_SYNC + "--status LIST  Only these statuses.\n--all  Finished cards too.\n",
        ),
        "board show": Command("board.show", "ID", "One card", _DIR + _NO_SYNC),
        "board move": Command("board.move", "ID STATUS", "Change a card's status", _EDIT),
        "board handoff": Command(
            "board.handoff",
            "ID",
            "Move a card to the hand-off status, usually review",
            _EDIT + "--note TEXT  Add this to the card.\n--release  Give up the claim.\n",
        ),
        "board note": Command(
            "board.note", "ID TEXT", "Add a paragraph to a card", _EDIT + "-t, --timestamp  Start it with the time.\n"
        ),
        "board block": Command("board.block", "ID REASON", "Block a card", _EDIT),
        "board unblock": Command("board.unblock", "ID", "Lift a card's block", _EDIT),
        "board needs": Command(
            "board.needs",
            "[ID]",
            "The state of links to other boards",
            _EDIT
            + _NO_SYNC
            + "--add LINKS  Link the card to these, as BOARD#ID, separated by commas.\n"
            + "--resolve  Drop the links that have settled; the last one unblocks the card.\n",
        ),
        "board disable": Command(
            "board.disable",
            "[REASON]",
            "Let no step run in the repository",
            _DIR + "--reason TEXT  The same as REASON.\n",
        ),
        "board enable": Command("board.enable", "", "Undo a disable", _DIR),
        "board sync": Command("board.sync", "", "Pull the board, and publish what is only here", _DIR),
    },
}
COMMANDS = {name: command for group in GROUPS.values() for name, command in group.items()}
FAMILIES = ("board", "job", "machine", "pool")
"""These words are the first of two in a command's name."""
ALIASES = {"tick": "chain"}
FIRST_WEEK = ("run", "job import", "job sync", "job start", "doctor", "work", "status", "output", "retry", "health")
"""The commands that `-h` leads with, in the order in which a newcomer needs them."""

_PURPOSE = "Run a graph of jobs across machines with a git remote and cron."
_COLUMN = 26


def synopsis(name: str) -> str:
    """Return a command with its arguments, as in `show STEP`."""
    return f"{name} {COMMANDS[name].arguments}".rstrip()


def overview(family: str = "", *, in_full: bool = False) -> str:
    """Return what `-h` prints without a command: the first week's commands, and then the names of all.

    With `in_full`, every command gets its summary. So do the commands of a `family`, which are then the only ones.
    """
    lines = [f"Usage: {PROGRAM} COMMAND [options]", "", _PURPOSE]
    if not family:
        lines += ["", "For the first week", *map(_summary_row, FIRST_WEEK)]
    if family or in_full:
        for title, group in GROUPS.items():
            if rows := [_summary_row(name) for name in group if name.startswith(family)]:
                lines += ["", title, *rows]
    else:
        lines += ["", "All commands (-h -v says what each does)", *map(_names_row, GROUPS)]
    return "\n".join([*lines, "", f"`{PROGRAM} COMMAND -h` lists a command's options; `--version` prints the version."])


def _summary_row(name: str) -> str:
    return f"  {synopsis(name):<{_COLUMN}}{COMMANDS[name].summary}"


def _names_row(title: str) -> str:
    """List the commands of a group beside its title, in lines that never break inside a name."""
    names = ", ".join(name.replace(" ", "\N{NO-BREAK SPACE}") for name in GROUPS[title])
    opening = f"  {title:<{_COLUMN}}"
    lines = textwrap.fill(
        names, 100, initial_indent=opening, subsequent_indent=" " * len(opening), break_on_hyphens=False
    )
    return lines.replace("\N{NO-BREAK SPACE}", " ")


def help_text(name: str) -> str:
    """Return what `-h` prints for a command, which is also what docopt parses it by."""
    command = COMMANDS[name]
    rows = [line.partition("  ") for line in (command.options + COMMON).splitlines()]
    options = "\n".join(f"  {flag:<22}  {meaning}" for flag, _, meaning in rows)
    return f"{command.summary}.\n\nUsage: {PROGRAM} {synopsis(name)} [options]\n\nOptions:\n{options}"


def flags(name: str) -> dict[str, bool]:
    """Return each spelling of each option of a command, and whether it takes a value."""
    words = [
        line.partition("  ")[0].replace(",", "").split() for line in (COMMANDS[name].options + COMMON).splitlines()
    ]
    return {word: not option[-1].startswith("-") for option in words for word in option if word.startswith("-")}
