"""The program's entry point. It imports almost nothing, so that Ctrl-C during start-up gives no traceback."""

import os
import signal


def main() -> None:
    """Let Ctrl-C end the process silently while the rest is imported, and then run the command line."""
    signal.signal(signal.SIGINT, lambda number, _frame: os._exit(128 + number))
    from .main import main as run_command_line

    run_command_line()
