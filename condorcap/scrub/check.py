"""The last line of defence: searches what was written for what was met."""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Final

from condorcap.capture.files import Capture
from condorcap.errors import CondorcapError
from condorcap.scrub import harmless
from condorcap.scrub.renaming import Renaming
from condorcap.scrub.values import filler
from dissectors.cedar.datagrams import FRAGMENT_HEADER, MAGIC
from dissectors.limits import KIB, MIB, Overruns
from dissectors.network.addresses import address_text
from dissectors.network.decoder import PacketDecoder
from dissectors.packet import TCP, Packet

if TYPE_CHECKING:
    from mypy_extensions import i64

_A_BUG: Final = ", so nothing was written; this is a bug in condorcap"
_SHORTEST: Final = 5  # anything shorter turns up by chance
_IN_A_WORD: Final = (string.ascii_letters + string.digits + ".-:").encode()
_TO_WORDS: Final = bytes([byte if byte in _IN_A_WORD else 32 for byte in range(256)])
_IPV4: Final = re.compile(r"\b\d+\.\d+\.\d+\.\d+")
_IPV6: Final = re.compile(r"\b[0-9a-f]++(?::[0-9a-f]*+){2,}")
# Ever finer cuts, none of which falls within a word.
_FIRST_CUT: Final = b"<"  # at an address. One byte is found far quicker than several
_CUTS: Final = (b' = "', b"\0")
_IPV4_TYPE: Final = 8
_BLANK: Final = filler(64 * KIB)
_BATCH: Final = 32 * KIB
_MOST_REMEMBERED: Final = 8 * MIB
_BOOKKEEPING: Final = 100


class _Searched:
    """Most of what is written repeats, and needs no second search."""

    def __init__(self) -> None:
        self._parts: set[bytes] = set()
        self._size = 0

    def is_new(self, part: bytes) -> bool:
        if part in self._parts:
            return False
        if self._size > _MOST_REMEMBERED:
            self._parts, self._size = set(), 0
        self._parts.add(part)
        self._size += len(part) + _BOOKKEEPING
        return True

    def news(self, data: bytes, separator: bytes) -> bytes:
        return separator.join([part for part in data.split(separator) if self.is_new(part)])


class _Contents(PacketDecoder):
    """Of a scrubbed capture. Its headers are the plainest, and their numbers may spell anything."""

    def __init__(self, search: Callable[[bytes], None]) -> None:
        super().__init__(Overruns())
        self._search = search
        self._searched = _Searched()
        self._parts: list[bytes] = []
        self._size = 0
        self.macs: set[bytes] = set()
        self.hosts: set[bytes] = set()

    def decode(
        self, link_type: i64, data: bytes, start: i64, end: i64, wire_length: i64, time: int,
        frame: int,
    ) -> Packet | None:  # fmt: skip
        is_ipv4 = data[start + 12] == _IPV4_TYPE
        body, protocol = (
            (start + 34, data[start + 23]) if is_ipv4 else (start + 54, data[start + 20])
        )
        self.macs.add(data[start : start + 12])
        self.hosts.add(data[start + (26 if is_ipv4 else 22) : body])
        if protocol == TCP and end > body + 12:
            body += (data[body + 12] >> 4) * 4
        elif data[body + 8 : body + 8 + len(MAGIC)] == MAGIC:
            body += 8 + FRAGMENT_HEADER
        while body < end:
            cut: i64 = data.find(_FIRST_CUT, body + 1, end)
            part = data[body : end if cut < 0 else cut + 1]
            if not _BLANK.startswith(part) and self._searched.is_new(part):
                self._parts.append(part.strip(_IN_A_WORD))  # a packet's end may cut a word
                self._size += len(part)
            body = end if cut < 0 else cut
        if self._size > _BATCH:
            self.flush()
        return None

    def flush(self) -> None:
        self._search(_CUTS[0].join(self._parts))
        self._parts, self._size = [], 0


class Check:
    def __init__(self, renaming: Renaming) -> None:
        """An original that is also a stand-in, or in one of HTCondor's words, may occur."""
        stand_ins = {*renaming.labels.values(), *renaming.addresses.values()}
        stand_ins.update([part for one in renaming.labels.values() for part in one.split("-")])
        names = [name for name in renaming.met if _is_telling(name, stand_ins)]
        self._kinds = (
            dict.fromkeys(renaming.secrets, "a secret")
            | dict.fromkeys(names, "a name")
            | dict.fromkeys(renaming.addresses, "an address")
        )
        self._sought = {
            one for one in self._kinds if len(one) >= _SHORTEST and one.lower() not in stand_ins
        }
        self._searched = {cut: _Searched() for cut in _CUTS}

    def folder(self, folder: Path) -> None:
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder)
            self._search(str(name).encode(), name)
            if path.is_file() and path.parent == folder and ".pcap" in path.name:
                self._capture(path, name)
            elif path.is_file():
                with path.open("rb") as file:
                    while lines := file.readlines(MIB):
                        self._search(b"".join(lines), name)

    def _capture(self, path: Path, name: Path) -> None:
        capture, contents = Capture([path]), _Contents(partial(self._search, name=name))
        capture.info.decoder = contents
        for _ in capture.batches():
            pass
        if capture.info.warnings:
            raise CondorcapError(f"{name} could not be checked whole{_A_BUG}")
        contents.flush()
        self._refuse([one.hex(":") for pair in contents.macs for one in _halves(pair)], name)
        self._refuse([address_text(one) for pair in contents.hosts for one in _halves(pair)], name)

    def _search(self, data: bytes, name: Path) -> None:
        for cut, searched in self._searched.items():
            data = searched.news(data, cut)
        text = b" ".join(set(data.translate(_TO_WORDS).split())).decode()
        self._refuse(_IPV4.findall(text), name)
        self._refuse(_IPV6.findall(text.replace("-", ":")), name)
        for separator in (":", ". ", ".", "-"):  # whole names first, and then their labels
            text = text.replace(separator, " ")
            self._refuse(text.split(), name)

    def _refuse(self, found: Iterable[str], name: Path) -> None:
        for one in self._sought.intersection(found):
            kind = self._kinds[one]
            raise CondorcapError(
                f"{kind if kind == 'a secret' else f'{kind}, {one},'} would have remained in "
                f"{name}{_A_BUG}"
            )


def _is_telling(name: str, stand_ins: set[str]) -> bool:
    if harmless.is_known(name) or harmless.is_in_a_word(name):  # a frame may begin in mid-word
        return False
    labels = name.lower().split(".")
    return not all(one in stand_ins or one.isdigit() or not one.strip("x") for one in labels)


def _halves(pair: bytes) -> tuple[bytes, bytes]:
    return pair[: len(pair) // 2], pair[len(pair) // 2 :]
