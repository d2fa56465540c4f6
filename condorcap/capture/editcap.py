"""Capture formats that only Wireshark reads, converted to pcapng by its editcap."""

from __future__ import annotations

import os
import shutil
import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO

from condorcap.capture.compression import CHUNK_SIZE, DamagedStreamError
from condorcap.errors import CondorcapError


def converted(name: str, format_name: str, source: str | Iterable[bytes]) -> Iterator[bytes]:
    """Convert the file at a path, or else its content, which some formats do not allow."""
    program = shutil.which("editcap")
    if program is None:
        raise CondorcapError(
            f"{name}: reading a {format_name} capture needs Wireshark's editcap; "
            "install wireshark-common (Debian, Ubuntu) or wireshark-cli (Red Hat)"
        )
    is_path = isinstance(source, str)
    with subprocess.Popen(
        [program, "-F", "pcapng", source if isinstance(source, str) else "-", "-"],
        bufsize=0,
        stdin=subprocess.DEVNULL if is_path else subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        assert process.stdout and process.stderr
        # Both are drained or fed on the side, since a full pipe would stop editcap.
        complaints: list[bytes] = []
        listener = threading.Thread(target=_listen, args=(process.stderr, complaints), daemon=True)
        listener.start()
        failures: list[DamagedStreamError] = []
        if not is_path:
            pipe, process.stdin = process.stdin, None
            threading.Thread(target=_feed, args=(source, pipe, failures), daemon=True).start()
        try:
            while chunk := process.stdout.read(CHUNK_SIZE):
                yield chunk
            process.wait()
        finally:
            process.kill()
            listener.join()
    if failures:
        raise failures[0]
    if process.returncode or complaints:  # its status is 0 for a file that is cut short
        complaint = " ".join(b"".join(complaints).decode(errors="replace").split())
        hint = "" if is_path else " (try it as an uncompressed file)"
        raise DamagedStreamError((complaint or "editcap failed") + hint)


def _listen(pipe: IO[bytes], complaints: list[bytes]) -> None:
    while text := pipe.read(4096):
        if sum(map(len, complaints)) < 300:
            complaints.append(text[:300])


def _feed(chunks: Iterable[bytes], pipe: IO[bytes], failures: list[DamagedStreamError]) -> None:
    with suppress(BrokenPipeError), pipe:
        try:
            for chunk in chunks:
                while chunk:
                    chunk = chunk[os.write(pipe.fileno(), chunk) :]
        except DamagedStreamError as error:
            failures.append(error)
