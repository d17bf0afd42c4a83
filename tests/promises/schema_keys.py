"""Lists every key that JSON Schemas allow, however deep it lies and through whichever references."""

import json
import re

_SAME_VALUE = ("allOf", "anyOf", "oneOf", "then", "else")


def allowed_keys(schemas, *, every_definition):
    """Return a path such as `chain.steps[].when` for each key, and one such as `step.state=done` for each choice.

    `schemas` holds each schema by its name. A definition that nothing refers to is listed under its own name, and
    with `every_definition` the others are too.
    """
    referred = {
        _target(reference, name)
        for name, schema in schemas.items()
        for reference in re.findall(r'"\$ref": "(.*?)"', json.dumps(schema))
    }
    found = set()
    for name, schema in schemas.items():
        found.update(_paths(schemas, name, schema, name))
        for key, definition in schema.get("$defs", {}).items():
            if every_definition or (name, f"/$defs/{key}") not in referred:
                found.update(_paths(schemas, name, definition, f"{name}#{key}"))
    return found


def _target(reference, home):
    file, _, pointer = reference.partition("#")
    return file.removesuffix(".json") or home, pointer


def _paths(schemas, home, node, path, followed=()):
    if not isinstance(node, dict) or node.get("not") == {}:  # Such a key is named only to be refused.
        return
    if "$ref" in node and (target := _target(node["$ref"], home)) not in followed:
        referred = schemas[target[0]]
        for part in target[1].split("/")[1:]:
            referred = referred[part]
        yield from _paths(schemas, target[0], referred, path, (*followed, target))
    else:
        yield path
    yield from (f"{path}={choice}" for choice in node.get("enum", ()))
    inner = [(f"{path}.{key}", value) for key, value in node.get("properties", {}).items()]
    inner += [(f"{path}./{pattern}/", value) for pattern, value in node.get("patternProperties", {}).items()]
    inner += [(f"{path}[]", node.get("items")), (f"{path}.*", node.get("additionalProperties"))]
    for keyword in _SAME_VALUE:
        branches = node.get(keyword, [])
        inner += [(path, branch) for branch in (branches if isinstance(branches, list) else [branches])]
    for inner_path, value in inner:
        yield from _paths(schemas, home, value, inner_path, followed)
