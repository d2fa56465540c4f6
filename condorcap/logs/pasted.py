"""What mail programs, terminals and grep do to lines of text."""

from __future__ import annotations

import re
from typing import Final

#: Quoting and indentation, or the stray bytes that a crash leaves.
QUOTING: Final = r"[\s>|\x00-\x1f\xa0\ufffd]*+"

#: Then perhaps a line number, or grep's `file:`, `file:line:` and, around a match, `file-line-`.
LEAD: Final = (
    rf"{QUOTING}(?:\d{{1,9}}[-:\t] *|(?!Date:|Sent:)"
    r"(?P<origin>\S{1,255}?)(?P<mark>[:-])(?:\d{1,9}(?P=mark))? *)??"
)

#: What `head` and `tail` print above each of several files.
FILE_HEADING: Final = re.compile(rf"{QUOTING}==> (.{{1,255}}) <==\s*$")

_QUOTE_MARKS: Final = re.compile(r"(?: *[>|])+ ?")
_LINE_NUMBER: Final = re.compile(r" *\d+(?:[-:\t]|$)")
_GREP_MARKS: Final = re.compile(r"[:-](?:\d+[:-])?")
ATTRIBUTE: Final = re.compile(r"[A-Z_]\w* = ")
_SENTENCE: Final = re.compile(r"(?!Will keep )[A-Z][a-z']*[ ,]")
_OMISSION: Final = re.compile(r"--|[\[<(]?(?:\.\.\.|\u2026|snip)[\]>)]?")

# Mail is wrapped at 72 to 80 columns, of which quoting can take some.
_NARROWEST_WRAP: Final = 60
_WIDEST_WRAP: Final = 100


def unquote(line: str) -> str:
    marks = _QUOTE_MARKS.match(line)
    return line[marks.end() :] if marks else line


def strip_lead(line: str, lead: str, origin: str | None) -> str:
    """A line without a stamp, less what stood before the stamp of the line that it follows."""
    if line.startswith(lead):
        return line[len(lead) :]
    line = unquote(line)
    if origin and line.lstrip().startswith(origin):
        line = line.lstrip()[len(origin) :]
        marks = _GREP_MARKS.match(line)
    else:
        marks = _LINE_NUMBER.match(line) if _LINE_NUMBER.match(unquote(lead)) else None
    return line[marks.end() :] if marks else line


def is_omission(body: str) -> bool:
    return _OMISSION.fullmatch(body.strip()) is not None


def is_prose(previous: str, body: str, quoted_alike: bool) -> bool:
    """Whether somebody's remark, with no empty line above it, follows a log line."""
    return _SENTENCE.match(body) is not None and (
        not quoted_alike or body.endswith(("?", "Log:", "log:")) or previous.endswith(".")
    )


def joint(previous: str, body: str) -> str | None:
    """What to put between a line and its wrapped rest, or None if `body` is a line of its own."""
    if body[0].isspace() or previous.rfind(" ") > _WIDEST_WRAP:
        return None
    if ATTRIBUTE.match(body) and not previous.endswith(","):
        return None
    word = body.partition(" ")[0]
    if len(previous) + 1 + len(word) <= _NARROWEST_WRAP:
        return None
    last = previous.rpartition(" ")[2]
    inside_address = last.rfind("<") > last.rfind(">") and not last.endswith("<")
    return "" if inside_address else " "
