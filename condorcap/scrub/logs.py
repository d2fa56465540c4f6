"""Logs and saved ads, line by line. Stamps and layout stay, so they are read as before."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Final

from condorcap.logs.files import read_lines
from condorcap.logs.writer import Writer
from condorcap.scrub import harmless
from condorcap.scrub.cache import Cache
from condorcap.scrub.values import Values
from dissectors.limits import Overruns

_STAMP: Final = re.compile(r"\d\d/\d\d/\d\d \d\d:\d\d:\d\d(?:\.\d{1,6})? |")
_ATTRIBUTE: Final = re.compile(r"""(?:^|(?<=[\s)]))[A-Za-z_]\w*+ = ["{\[]""")
_REASON: Final = re.compile(
    r"(?:into Hold state \(code [^)]*\)|on hold|^\s*Reason): |subcode=-?\d+ reason="
)
# Submitted, with the user's notes; aborted, held and released, with a reason.
_EVENT_WITH_REASON: Final = re.compile(r"0(?:00|09|12|13) \(")
_PACKAGING: Final = re.compile(r"\.(?:gz|bz2|xz|zst|lz4)$")
_ROTATION: Final = re.compile(r"old|log|\d{8}T\d{6}")


class LogScrubber:
    def __init__(self, values: Values) -> None:
        self._values = values
        self._messages: Cache[str] = Cache(self._message)

    def copy(self, source: Path, target: Path) -> None:
        reason_follows = False
        with target.open("x", encoding="utf-8") as file:
            for line in read_lines(source, Overruns()):
                if reason_follows and line[:1].isspace():
                    text = line.lstrip()
                    new = line[: -len(text)] + self._values.text.reason(text)
                else:
                    stamp = _STAMP.match(line)
                    end = stamp.end() if stamp else 0
                    new = line[:end] + self._messages.of(line[end:])
                reason_follows = _EVENT_WITH_REASON.match(line) is not None
                file.write(new + "\n")

    def _message(self, text: str) -> str:
        values = self._values
        if found := _REASON.search(text):
            return values.text.line(text[: found.end()]) + values.text.reason(text[found.end() :])
        if " = " in text and (found := _ATTRIBUTE.search(text)):
            before = text[: found.start()]
            return values.text.line(before) + values.attribute(text[found.start() :])
        return values.text.line(text)

    def file_name(self, name: str) -> str:
        """It still tells which daemon wrote the log, for which slot, and which rotation it is."""
        renaming = self._values.text.renaming
        stem, *rest = _PACKAGING.sub("", name).lstrip(".").split(".")
        if not (stem.endswith("Log") and harmless.is_known(stem)):
            daemon = Writer.of_file(name).daemon
            own = {"schedd": "sched", "startd": "start"}.get(daemon or "", daemon or "")
            stem = renaming.name(stem) + (f"-{own.replace('_', '')}log" if own else "")
        parts = [part if _ROTATION.fullmatch(part) else renaming.name(part) for part in rest]
        return ".".join([stem or "log", *parts])
