"""Prints the commands, aliases, flags and schema names of a release. It never runs under the current code."""

import json

from karr_foundation.cli import usage
from karr_foundation.documents import schema

commands = {
    name: {"arguments": command.arguments.split(), "flags": usage.flags(name)}
    for name, command in usage.COMMANDS.items()
}
print(json.dumps({"commands": commands, "aliases": usage.ALIASES, "schemas": list(schema.NAMES)}))
