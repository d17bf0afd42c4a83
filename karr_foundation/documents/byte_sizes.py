"""Reads a size as people write it: a number of bytes, or a form such as 500KiB, 200MiB, 1.5GB or 2G."""

import re

HOW_TO_WRITE = "a size such as 500KiB, 200MiB or 2GiB"

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?(?:([kmgt])(i?b?)|b)?", re.IGNORECASE)


def count(text: str) -> int | None:
    """Return the bytes that a text stands for, or None if it is no size. As in `dd`, MB is decimal, and M is not."""
    if not (match := _SIZE.fullmatch(text)):
        return None
    base = 1000 if (match[3] or "").lower() == "b" else 1024
    return int(float(match[1]) * base ** (" kmgt".index((match[2] or " ").lower())))
