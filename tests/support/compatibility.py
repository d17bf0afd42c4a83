"""Runs one program under a release and under the current code, and compares the JSON that they give."""

import json
import os
import re
import subprocess

from tests.support.fleet import PATIENCE, ROOT

PROGRAMS = ROOT / "tests/promises/programs"

# A script branches on these or reads its own text back from them, so their values must stay as well as their types.
_KEYS_WITH_FIXED_VALUES = set(
    "answer body command context event exit id kind name needs note options output policy priority question state "
    "status step tags title".split()
)
_CHAIN_ID_OR_TIME = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]+|\d{4}-\d\d-\d\d \d\d:\d\d")
_JSON_TYPES = {dict: "object", list: "array", str: "string", int: "number", float: "number", bool: "boolean"}


def run_program(python, name, request=None, *, cwd=None, env=None):
    """Run a file of tests/promises/programs/ under that interpreter, with JSON as its input and its output."""
    path = os.pathsep.join([os.path.dirname(python), os.environ["PATH"]])
    done = subprocess.run(
        [python, PROGRAMS / name],
        input=json.dumps(request),
        cwd=cwd,
        env={**os.environ, **(env or {}), "PATH": path},
        capture_output=True,
        text=True,
        timeout=3 * PATIENCE,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def losses(old, new, path="", *, fixed=False):
    """What a reader of the JSON value `old` would miss in `new`, as a list of messages.

    `new` may have more keys and more items. Each item of an old array needs a counterpart somewhere in the new one.
    """
    old_type, new_type = (_JSON_TYPES.get(type(value), "null") for value in (old, new))
    if old_type != new_type:
        return [f"{path}: {old_type} became {new_type}"]
    found = []
    if old_type == "object":
        for key, value in old.items():
            if key in new:
                found += losses(value, new[key], f"{path}.{key}", fixed=key in _KEYS_WITH_FIXED_VALUES)
            else:
                found.append(f"{path}.{key} is gone")
    elif old_type == "array":
        for index, item in enumerate(old):
            candidates = (losses(item, other, f"{path}[{index}]", fixed=fixed) for other in new)
            found += min(candidates, key=len, default=[f"{path}[{index}] is gone"])
    elif fixed and _CHAIN_ID_OR_TIME.sub("*", str(old)) != _CHAIN_ID_OR_TIME.sub("*", str(new)):
        found.append(f"{path}: {old!r} became {new!r}")
    return found
