"""Finds shell text in which a failure would go unnoticed. When in doubt, it reports nothing."""

import re
import shlex
from collections.abc import Iterator

SHELL_SHEBANG = re.compile(r"#!\s*\S*/(env\s+(-S\s+)?)?(ba|da|k|z)?sh\b")

_STOPS_AT_UNSET = re.compile(r"(\A#!\S+( -S \w+)?|\bset( -\w+)*) (-[a-z]*u|-o nounset)")
_HERE_DOCUMENT = re.compile(r"""<<-?\s*(['"]?)(\w+)\1([^\n]*)\n.*?^\s*\2$""", re.DOTALL | re.MULTILINE)
_COMMENT = re.compile(r"(?m)(^|\s)#[^\n]*$")
_SHEBANG_STOPS = re.compile(r"#!\S+ (-S \w+ )?-\w*e")
_SET_STOPS = re.compile(r"set (-\w+ )*(-\w*e|-o errexit)")
_BASH_ONLY = frozenset(("[[", "&>", "&>>", "<<<", "<(", "|&", "pipefail"))
_OPERATORS = "();<>|&\n"
# A line that starts with one of these cannot fail, or decides by itself what a failure means.
_HARMLESS = frozenset(
    "echo printf : true set export unset umask trap exit exec return if then elif else fi for while until do done "
    "case esac { } ( ) !".split()
)
_SOURCES_THAT_HOLD = frozenset("echo printf yes date".split())
_LONGEST = 20_000


def goes_on_after_a_failure(text: str) -> bool:
    """Say whether a line other than the last can fail, and the shell would go on to the next."""
    if "\n" not in text.strip() or _SHEBANG_STOPS.match(text) or "$?" in text:
        return False
    lines = list(_lines(text))
    if guards := [number for number, line in enumerate(lines) if _SET_STOPS.match(" ".join(line))]:
        return any(_can_fail(line) for line in lines[: guards[0]])
    while lines and lines[-1][0] in ("fi", "done", "esac", "}", ")"):
        lines.pop()
    branches = any(line[0] in ("else", "elif", "case") for line in lines)  # Each branch has a last line.
    return not branches and any(_can_fail(line) for line in lines[:-1])


def takes_unset_for_empty(text: str, *, is_script: bool) -> bool:
    """Say whether the text is shell code that reads an unset variable as empty. A script with no #! line is strict."""
    return (not is_script or bool(SHELL_SHEBANG.match(text))) and not _STOPS_AT_UNSET.search(text[:_LONGEST])


def saves_a_pipeline(text: str) -> bool:
    """Say whether a pipeline writes a file, which would then look complete although its first command has failed."""
    if "|" not in text or "pipefail" in text or "esac" in text:
        return False
    return any(
        "|" in line
        and not {">", "tee", "-"}.isdisjoint(line[line.index("|") :])
        and line[0] not in _SOURCES_THAT_HOLD
        and "/dev/null" not in line
        for line in _lines(text)
    )


def bash_only_word(text: str) -> str | None:
    """Return the first word that a plain /bin/sh misreads, often without failing."""
    words = (word for line in _lines(text) for word in line) if any(word in text for word in _BASH_ONLY) else ()
    return next((word for word in words if word in _BASH_ONLY and not re.search(f"['\"]{re.escape(word)}", text)), None)


def _can_fail(line: list[str]) -> bool:
    is_assignment = len(line) == 1 and "=" in line[0] and "$(" not in line[0]
    return not (line[0] in _HARMLESS or is_assignment or "||" in line or line[-1] in ("&", "{") or "exit" in line)


def _lines(text: str) -> Iterator[list[str]]:
    """Yield the words of each line, with continued lines joined. Yield nothing if the text cannot be tokenized."""
    plain = _COMMENT.sub("", _HERE_DOCUMENT.sub(r"\3", text[:_LONGEST])).replace("\\\n", " ")
    lexer = shlex.shlex(plain, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        words = list(lexer)
    except ValueError:
        return
    line: list[str] = []
    for word in [*words, "\n"]:
        ends_line = "\n" in word and not word.strip(_OPERATORS)
        if kept := word.replace("\n", "") if ends_line else word:
            line.append(kept)
        if ends_line and line and line[-1] not in ("&&", "||", "|"):
            yield line
            line = []
