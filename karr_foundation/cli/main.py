"""Runs one command line: dispatch, and the exit code for each kind of failure."""

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from ..errors import InvalidDocument, KarrError
from ..model.words import PROGRAM
from . import arguments, usage
from .arguments import UsageError
from .signals import exit_on_signals
from .terminal import Terminal

_LONG_LIVED = ("work", "web")  # These would gather garbage for hours before it is collected.


def main() -> NoReturn:
    """Run the program on its own arguments, and exit. The launchers of releases 0.1 and 0.2 call this directly."""
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # Reopen closed standard streams on /dev/null, or one of our files would get descriptor 0, 1 or 2.
    os.close(spare)
    terminal = Terminal()
    exit_on_signals(terminal)
    argv = _with_perls_default(sys.argv)
    if arguments.find_command(argv)[0] not in _LONG_LIVED:
        # Imports and parsing make many objects and little garbage, so collecting it often would only cost time.
        gc.set_threshold(100_000)
    code = run(argv, terminal)
    os._exit(code)  # The terminal has flushed each write, and taking the interpreter down would only cost time.


def _with_perls_default(argv: Sequence[str]) -> list[str]:
    """Return the arguments. When run as `karr-foundation` with no command, default to `sweep`, as Perl karr does."""
    name, rest = arguments.find_command(argv[1:])
    is_perls = (
        os.path.basename(argv[0]) == "karr-foundation" and not name and {"-h", "--help", "--version"}.isdisjoint(rest)
    )
    return ["sweep", *argv[1:]] if is_perls else list(argv[1:])


def run(argv: Sequence[str], terminal: Terminal) -> int:
    """Run one command line, and return its exit code. An expected failure is one message, and no traceback."""
    try:
        code = _dispatch(argv, terminal)
        if terminal.failure:
            raise KarrError(f"cannot write to standard output: {terminal.failure.strerror}")
        return code
    except UsageError as error:
        terminal.message(f"error: {error}")
        topic = f"{error.command} " if error.command else ""
        if error.command in usage.COMMANDS:
            terminal.message(f"Usage: {PROGRAM} {usage.synopsis(error.command)} [options]")
        terminal.message(f"See `{PROGRAM} {topic}-h`.")
        return 2
    except InvalidDocument as error:
        for problem in error.problems:
            terminal.message(f"error: {problem}")
    except (KarrError, OSError) as error:
        terminal.message(f"error: {error}")
    finally:
        terminal.progress("")
    return 1


def _dispatch(argv: Sequence[str], terminal: Terminal) -> int:
    if argv and argv[0] == "--complete":
        from .completion import offer

        return offer(argv[1:], terminal)
    name, rest = arguments.find_command(argv)
    if name == "help":
        name, options = arguments.find_command(rest)
        rest = ["-h", *(word for word in options if word in ("-v", "--verbose"))]
    if name in ("", *usage.FAMILIES):
        if "--version" in rest:
            terminal.line(f"git-karr-chain {__version__}")
        elif "-h" in rest or "--help" in rest:
            terminal.block(usage.overview(name, in_full="-v" in rest or "--verbose" in rest))
        else:
            for line in usage.overview(name).splitlines():
                terminal.message(line)
            return 2
        return 0
    if name not in usage.COMMANDS:
        raise UsageError(f"there is no command '{name}'{arguments.did_you_mean(name, usage.COMMANDS)}")
    parsed = arguments.parse(name, rest)
    if parsed["--help"]:
        terminal.block(usage.help_text(name))
        return 0
    from ..documents import validator  # Help and usage errors need not wait for these imports.
    from ..machine.config import cache_folder
    from .context import Context

    module, function = usage.COMMANDS[name].handler.split(".")
    context = Context(name, parsed, terminal)
    cache = validator.cached_in(cache_folder() / "passed-checks")
    with contextlib.nullcontext() if context["--dry-run"] else cache, contextlib.closing(context):
        return int(getattr(importlib.import_module(f"{__package__}.{module}"), function)(context))
