"""One file or pipe, whatever it holds, as chunks of pcap or pcapng."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from io import FileIO
from itertools import chain
from pathlib import Path

from condorcap.capture.compression import CHUNK_SIZE, DamagedStreamError, decompressed
from condorcap.capture.pcap import PCAP_FORMS
from condorcap.capture.pcapng import PCAPNG_MAGIC
from condorcap.errors import CondorcapError

_HEAD_SIZE = 12
_WIRESHARK_FORMATS = {
    b"snoop\0\0\0": "snoop",
    b"GMBU": "NetMon",
    b"RTSS": "NetMon",
    b"XCP\0": "NetXray",
    b"TRSNIFF data": "Sniffer",
    b"iptrace ": "iptrace",
    b"\x7fver": "OmniPeek",
    b"\x04\x22\x4d\x18": "lz4-compressed",
}
_LOOKALIKES = {
    rb"^[-\d:. ]+ .*\b(IP6?|ARP,) ": "it is tcpdump's text output; record with tcpdump -w FILE",
    rb"^(\d{3} \([\d.]+\) )?\d+[/-]\d\d[-/\d]*[ T]\d\d:\d\d:\d\d": (
        "it looks like a log; give logs with --log"
    ),
    rb"(?s)\A(PK\x03\x04|.{257}ustar)": "it is an archive; unpack it first",
    rb"\A[\t\r\n -~]+\Z": "it is text; record packets with tcpdump -w FILE",
}


class Source:
    def __init__(self, path: str) -> None:
        self.path = path
        self.name = "standard input" if path == "-" else path
        try:
            status = os.fstat(0) if path == "-" else Path(path).stat()
        except OSError as error:
            raise CondorcapError(f"{self.name}: {error.strerror}") from error
        if stat.S_ISDIR(status.st_mode):
            raise CondorcapError(f"{self.name}: is a directory; name the capture files in it")
        if path == "-" and os.isatty(0):
            raise CondorcapError("standard input is a terminal; pipe in a capture: tcpdump -U -w -")
        self.identity = (status.st_dev, status.st_ino)
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.can_reopen = self.size is not None and path != "-"
        self.position = 0

    def chunks(self) -> Iterator[bytes]:
        """Nothing if it is empty. The first chunk holds at least the magic number."""
        packaging, content = _peek(self._read())
        head, content = _peek(decompressed(packaging, content))
        if head and head[:4] not in PCAP_FORMS and not head.startswith(PCAPNG_MAGIC):
            # NetMon's index is at the end, so editcap is given the file itself where it can be.
            by_path = self.can_reopen and (head == packaging or packaging[:2] == b"\x1f\x8b")
            _, content = _peek(self._converted(head, None if by_path else content))
        yield from content

    def _converted(self, head: bytes, content: Iterator[bytes] | None) -> Iterator[bytes]:
        for magic, format_name in _WIRESHARK_FORMATS.items():
            if head.startswith(magic):
                from condorcap.capture.editcap import converted

                return converted(self.name, format_name, content or str(Path(self.path).resolve()))
        hints = (hint for form, hint in _LOOKALIKES.items() if re.search(form, head[:512], re.M))
        raise CondorcapError(": ".join([self.name, "not a packet capture", *list(hints)[:1]]))

    def _read(self) -> Iterator[bytes]:
        self.position = 0
        try:
            # Unbuffered, so that a pipe gives what has arrived.
            with FileIO(os.dup(0) if self.path == "-" else self.path) as file:
                while chunk := os.read(file.fileno(), CHUNK_SIZE):
                    self.position += len(chunk)
                    yield chunk
        except OSError as error:
            if not self.position:
                raise CondorcapError(f"{self.name}: {error.strerror}") from error
            raise DamagedStreamError(f"reading failed ({error.strerror})") from error


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Enough of the start to know the format by, and all the chunks again."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= _HEAD_SIZE:
            break
    return head, chain([head] if head else [], chunks)
