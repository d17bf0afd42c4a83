"""The values of a step's `env`, which are literal text, text to expand, or the name of a secret."""

import re
import string
from collections.abc import Mapping

from ..errors import KarrError

MAX_VALUE = 100_000
"""The most bytes in one variable or argument. Linux refuses to start a program if any reaches 128 KiB."""

EnvValue = str | Mapping[str, str]

_LONGEST_VARIABLE = 2**17 - 2
_HOME = re.compile(r"(?:^|(?<=:))~(?=[/:]|$)")


def why_unfit(value: str) -> str | None:
    """Say why a text cannot be a variable's value, if it cannot."""
    try:
        size = len(value.encode())
    except UnicodeEncodeError:
        return "it is not valid UTF-8 text"
    if size > MAX_VALUE:
        return f"it has {size:,} bytes, but a variable holds at most {MAX_VALUE:,}; put it in a file"
    return "a variable cannot hold a NUL character" if "\0" in value else None


def secrets_in(env: Mapping[str, EnvValue]) -> dict[str, str]:
    """Return the name of the secret behind each variable that has one."""
    return {name: value["secret"] for name, value in env.items() if not isinstance(value, str) and "secret" in value}


def names_in(text: str) -> list[str]:
    """Return the variables that a text to expand refers to, or raise if it holds anything but $NAME, ${NAME} and $$."""
    matches = list(string.Template.pattern.finditer(text))
    if any(match["invalid"] is not None for match in matches):
        raise KarrError("`expand` knows only ~, $NAME and ${NAME}, and runs no shell; write $$ for a dollar sign")
    return [match["named"] or match["braced"] for match in matches if match["escaped"] is None]


def resolved(env: Mapping[str, EnvValue], known: Mapping[str, str], home: str, key: str = "env") -> dict[str, str]:
    """Return the value of each variable except the secrets. Values taken from `known` are not expanded again.

    `key` is the step's key that holds the variables.
    """
    values = {}
    for name, value in env.items():
        if isinstance(value, str):
            values[name] = value
        elif "expand" in value:
            if unset := [wanted for wanted in names_in(value["expand"]) if wanted not in known]:
                raise KarrError(f"{key}.{name} cannot be expanded: ${unset[0]} is not set")
            with_home = _HOME.sub(lambda _: home.replace("$", "$$"), value["expand"])
            values[name] = string.Template(with_home).substitute(known)
            if (size := len(values[name].encode(errors="replace"))) > _LONGEST_VARIABLE - len(name):
                raise KarrError(f"{key}.{name} expands to {size:,} bytes, which is too long for a variable")
    return values
