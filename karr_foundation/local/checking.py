"""Finds state files that are damaged, and sets the damage aside so that it stops nothing."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..documents import checking, schema
from ..errors import Warn
from . import state


def damaged(folder: Path) -> Iterator[tuple[Path, list[str | int], str]]:
    """Yield each damaged file, with the top-level keys that are at fault, if it has any, and the first cause."""
    for name in schema.load("local")["properties"]:
        path = folder / name
        try:
            content = json.loads(path.read_bytes())
        except (FileNotFoundError, PermissionError):
            continue
        except (ValueError, RecursionError, OSError) as error:
            yield path, [], str(error)
            continue
        if problems := checking.problems(content, f"local#/properties/{name}"):
            yield path, [problem.location[0] for problem in problems if problem.location], problems[0].cause


def repair(folder: Path, warn: Warn) -> None:
    """Keep a copy of each damaged file, and go on with what is sound in it."""
    for path, keys, cause in damaged(folder):
        copy = path.with_name(f"{path.name}.damaged")
        try:
            if keys:
                shutil.copyfile(path, copy)
                with state.editing(path) as content:
                    for key in keys:
                        content.pop(str(key), None)
            else:
                path.replace(copy)
            warn(f"{path} was damaged ({cause}); that part is dropped, and the old file is kept as {copy.name}")
        except OSError as error:
            warn(f"{path} is damaged ({cause}), and could not be mended: {error.strerror}")
