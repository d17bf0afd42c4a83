"""Shell steps, which run a command and are judged by its exit status."""

import functools
from pathlib import Path

from ...errors import KarrError, Warn
from ...machine import workdir
from ...machine.child import Exit
from ...model.running.attempt import Outcome
from ...model.step import DEFAULT_TIMEOUT, Result, Step
from . import commands
from .decisions import Decision, Defer, GoStale, ReadyStep, RunCommand
from .workplaces.checkout import lacking_code
from .workplaces.worktree import ShellWorktree, outputs_of


def consider(ready: ReadyStep) -> Decision:
    """Run the step's command, if its directory is free and its precheck holds."""
    machine, _, step, directory, _ = ready
    if isinstance(checked := commands.lock_and_precheck(ready), (Defer, GoStale)):
        return checked
    git = checked.git if checked else None
    variables = {"KARR_ROLE": "chain", "KARR_TASK": "", "KARR_CLAIM": workdir.claim_name(directory)}
    limit = timeout(step, directory, machine.warn)
    command = RunCommand(step.command or step.script, directory, variables, limit, is_script=not step.command)
    if step.in_source:
        return commands.with_variables(ready, command)
    if not step.worktree:
        return lacking_code(ready, git) or commands.with_variables(ready, command)
    if not git:
        return Defer(f"{directory} is in no git repository, so it can have no worktree")
    worktree = ShellWorktree(commands.with_settings(ready), git)
    command = command._replace(prepare=worktree.enter, judge=functools.partial(_judge, worktree))
    return worktree.obstacle() or commands.with_variables(ready, worktree.running_here(command))


def _judge(worktree: ShellWorktree, ended: Exit, output: bytes) -> Outcome:
    """Push the commits that a command has made in its worktree. After a failure, what it has left there is kept."""
    if failure := worktree.setup_failure(ended):
        return failure
    if ended.code or ended.stopped:
        if worktree.remove_if_untouched():
            return Outcome("errored", ended.detail)
        return Outcome("errored", f"{ended.detail}; its worktree is kept in {worktree.directory}")
    try:
        work = worktree.deliver()
    except KarrError as error:
        return Outcome("errored", f"its commits were not pushed, and are in {worktree.directory}: {error}")
    return Outcome("done", ended.detail, Result(outputs=outputs_of(work)), work=work)


def timeout(step: Step, directory: Path, warn: Warn) -> int:
    """Return the seconds that the step's command may take: its own limit, or else its directory's, or the default."""
    if step.timeout is not None:
        return step.timeout
    try:
        return int(workdir.settings(directory).get("max_runtime", DEFAULT_TIMEOUT))
    except KarrError as error:
        warn(f"using the default timeout: {error}")
        return DEFAULT_TIMEOUT
