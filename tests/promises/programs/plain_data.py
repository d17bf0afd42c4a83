"""Collects what the library returns to a program, and checks that it is plain data."""

returned = {}


def plain(value, where):
    """`value`, which may hold only Python's own types. `json` alone would let subclasses and enums through."""
    assert type(value) in (dict, list, str, int, float, bool, type(None)), f"{where} is a {type(value)}"
    if type(value) is dict:
        for key, item in value.items():
            plain(key, f"a key of {where}")
            plain(item, f"{where}.{key}")
    elif type(value) is list:
        for item in value:
            plain(item, f"an item of {where}")
    return value


def keep(label, value):
    """Note the value under its label in `returned`, and return it."""
    returned[label] = plain(value, label)
    return value
