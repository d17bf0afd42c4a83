"""Runs a list of argument lists through the installed entry point, and prints each one's exit code and output.

Each runs in a process of its own. That is forked once the package is imported, because imports would otherwise be
most of the cost of several hundred lines. A text in place of an argument list is run by the shell.
"""

import contextlib
import gc
import importlib
import importlib.metadata
import json
import os
import pkgutil
import sys
import tempfile

import karr_foundation


def import_everything():
    for module in pkgutil.walk_packages(karr_foundation.__path__, "karr_foundation."):
        if not module.name.endswith("__main__"):
            with contextlib.suppress(ImportError):  # It may need an optional dependency.
                importlib.import_module(module.name)
    importlib.import_module("jsonschema")


def exit_code_of(main):
    try:
        return main() or 0
    except SystemExit as leaving:
        return leaving.code or 0
    finally:
        sys.stdout.flush()
        sys.stderr.flush()


def run(main, arguments):
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        child = os.fork()
        if not child:
            os.dup2(stdout.fileno(), 1)
            os.dup2(stderr.fileno(), 2)
            if isinstance(arguments, str):
                os.execv("/bin/sh", ["sh", "-ec", arguments])
            sys.argv = ["git-karr-chain", *arguments]
            os._exit(exit_code_of(main))  # Tearing the interpreter down would cost more than many a command.
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        stdout.seek(0)
        stderr.seek(0)
        return {"code": code, "stdout": stdout.read(), "stderr": stderr.read()}


lines = json.load(sys.stdin)
entry_point = importlib.metadata.distribution("karr-foundation").entry_points["git-karr-chain"].load()
import_everything()
gc.freeze()  # Or each child's collector would touch, and so copy, all of that memory.
print(json.dumps([run(entry_point, line) for line in lines]))
