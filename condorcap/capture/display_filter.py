"""The packets that match a Wireshark display filter, asked of tshark through pyshark."""

from __future__ import annotations

import asyncio
import configparser
import os
import re
import shutil
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pyshark.capture.pipe_capture import PipeCapture  # type: ignore[import-untyped]
from pyshark.tshark.tshark import (  # type: ignore[import-untyped]
    TSharkNotFoundException,
    get_process_path,
)

from condorcap.capture.compression import DamagedStreamError
from condorcap.capture.source import Source
from condorcap.capture.wireshark_plugin import PLUGIN
from condorcap.errors import CondorcapError

_FRAME_NUMBER = re.compile(rb"<packet>\s*<section>(\d+)<")
_COMPLAINT = re.compile(r"^tshark: (.+)", re.MULTILINE)
# The packet pass reads such a file up to the same point, and warns about it.
_DAMAGED_FILE = re.compile(r"standard input.* appears to (have been cut short|be damaged)")


def matching_frames(path: str, display_filter: str) -> set[int]:
    """Wireshark's numbers for the packets of one file that match. `cedar.*` fields work."""
    source = Source(path)
    if not source.can_reopen:
        raise CondorcapError(f"{source.name}: -Y reads the capture twice, so it needs a file")
    program = _find_tshark()
    _drop_stale_child_watcher()
    read_end, write_end = os.pipe()
    # A thread of its own gives pyshark an event loop even where one is running, as in a notebook.
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(asyncio.run, _ask_tshark(program, read_end, display_filter))
        with suppress(BrokenPipeError, DamagedStreamError), os.fdopen(write_end, "wb") as pipe:
            pipe.writelines(source.chunks())
        return answer.result()


class _Tshark(PipeCapture):  # type: ignore[misc]
    """pyshark starts tshark, and we read it.

    pyshark's own reader skips summaries, takes a millisecond for a packet, and can kill tshark
    before it has said what is wrong with a filter.
    """

    def _create_stderr_handling_task(self, stderr: asyncio.StreamReader) -> None:
        self.complaints = asyncio.ensure_future(stderr.read())

    async def start(self) -> asyncio.subprocess.Process:
        process: asyncio.subprocess.Process = await self._get_tshark_process()
        self._running_processes.clear()
        return process

    def release(self) -> tuple[int, ...]:
        return tuple(self._get_tshark_version().release)


async def _ask_tshark(program: str, pipe: int, display_filter: str) -> set[int]:
    columns = '"No.","%m"'
    if "_ws.col" in display_filter:  # only columns that are shown can be filtered on
        columns += ',"Protocol","%p","Info","%i"'
    try:
        tshark = _Tshark(
            pipe,
            tshark_path=program,
            display_filter=display_filter,
            only_summaries=True,
            override_prefs={"gui.column.format": columns},
            custom_parameters=["-X", f"lua_script:{PLUGIN}"],
            eventloop=asyncio.get_running_loop(),
        )
        process = await tshark.start()
    except (OSError, ValueError) as error:
        raise CondorcapError(f"-Y: cannot start tshark: {error}") from error
    finally:
        os.close(pipe)

    assert process.stdout
    frames: set[int] = set()
    unfinished = b""
    while chunk := await process.stdout.read(1 << 16):
        summaries, _, unfinished = (unfinished + chunk).rpartition(b"</packet>")
        frames.update(map(int, _FRAME_NUMBER.findall(summaries)))
    complaints = (await tshark.complaints).decode(errors="replace")
    if await process.wait() and not _DAMAGED_FILE.search(complaints):
        found = _COMPLAINT.search(complaints)
        cause = found[1].strip() if found else f"tshark stopped with status {process.returncode}"
        if "cedar" in cause and 'user "root"' in complaints and tshark.release() >= (4, 2):
            cause += " (as root, this Wireshark loads no plug-ins by default; run as another user)"
        raise CondorcapError(f"-Y {display_filter!r}: {cause}")
    return frames


def _find_tshark() -> str:
    try:
        # PATH comes first, since pyshark would run whatever a ./config.ini names.
        return str(get_process_path(shutil.which("tshark")))
    except TSharkNotFoundException:
        raise CondorcapError(
            "-Y needs tshark; install tshark (Debian, Ubuntu) or wireshark-cli (Red Hat)"
        ) from None
    except configparser.Error:
        raise CondorcapError(
            "-Y: pyshark takes ./config.ini for its own and cannot use it; run from another folder"
        ) from None


def _drop_stale_child_watcher() -> None:
    """Earlier use of pyshark leaves a watcher tied to its loop, and no other can then spawn."""
    if sys.version_info < (3, 14) and sys.platform != "win32":
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            if not asyncio.get_child_watcher().is_active():
                asyncio.set_child_watcher(None)  # type: ignore[arg-type]
