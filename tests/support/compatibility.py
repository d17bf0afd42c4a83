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
    "status step tags title "
    "agents awaits_review branch card cost_usd ending folded forgotten group item kept machine machines orphan overlap "
    "present renewed schedule signed timezone trigger turns verdict why".split()
)
_KEYS_WITH_ADVICE = {"reason", "fix", "problem", "problems"}
_RANDOM_OR_TIME = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]+|\d{4}-\d\d-\d\d \d\d:\d\d|exec-[0-9a-f]{8}")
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
    elif fixed and _RANDOM_OR_TIME.sub("*", str(old)) != _RANDOM_OR_TIME.sub("*", str(new)):
        found.append(f"{path}: {old!r} became {new!r}")
    return found


def differences(old, new, path=""):
    """How `new` differs from `old`, as a list of messages, where both versions have read the very same data.

    `new` may have more keys. All else must be equal, but for the wording of advice and the age of what still runs.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        free = _KEYS_WITH_ADVICE | ({"seconds"} if old.get("state") == "running" else set())
        found = [f"{path}.{key} is gone" for key in old if key not in new]
        for key in (key for key in old if key in new):
            found += (losses if key in free else differences)(old[key], new[key], f"{path}.{key}")
        return found
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [text for index, item in enumerate(old) for text in differences(item, new[index], f"{path}[{index}]")]
    # Python holds True equal to 1, and `losses` does not.
    return losses(old, new, path) if old == new else [f"{path}: {old!r} became {new!r}"]
