"""Plays command lines in one clone, as a script would, and keeps the JSON that they print."""

import json
import re
import shlex
import sys

from tests.support.compatibility import run_program
from tests.support.released import ReleasedMachine


def rows_of(text):
    """Return the exit code and the command line of each row of a session's text. A row with `$` is shell text."""
    rows = (row.strip().split(" ", 1) for row in text.strip().splitlines() if row.strip())
    return [(0, f"$ {line}") if code == "$" else (int(code), line) for code, line in rows]


def play(machine, text):
    """Run the rows on that machine, each of which must give its exit code. Returns the JSON of each row that has any.

    It runs under a release if `machine` came from `release.on`, and otherwise under the current code.
    """
    rows = rows_of(text)
    python = machine.python if isinstance(machine, ReleasedMachine) else sys.executable
    lines = [line[2:] if line.startswith("$ ") else shlex.split(line) for _, line in rows]
    results = run_program(python, "run_lines.py", lines, cwd=machine.path, env=machine.env)
    documents = {}
    for (code, line), result in zip(rows, results, strict=True):
        said = f"under {python}: {line}\nexit {result['code']}\n{result['stderr']}\n{result['stdout']}"
        assert result["code"] == code and "Traceback" not in result["stderr"], said
        if "--json" in line and result["stdout"] and not line.startswith("$ "):
            while line in documents:
                line += " (again)"
            documents[line] = json.loads(result["stdout"])
    return documents


def commands_without_json(commands, text):
    """Return those of the commands that no row runs successfully with --json."""
    printed = [shlex.split(line) for code, line in rows_of(text) if code == 0 and "--json" in line and line[0] != "$"]
    # Options may come first, and each of those here but --json has a value.
    starts = [" ".join(word for word in words if word != "--json") for words in printed]
    return [name for name in commands if not any(re.match(rf"(--\S+ \S+ )*{name}( |$)", line) for line in starts)]


def write_documents(machine, documents):
    """Save each document as NAME.json beside the clone, where it leaves the checkout clean."""
    for name, document in documents.items():
        (machine.fleet.root / f"{name}.json").write_text(json.dumps(document))


def json_lines(path):
    """Return the JSON value of each line of a file."""
    return [json.loads(line) for line in path.read_text().splitlines()]
