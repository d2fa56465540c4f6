"""Times reading and matching a log, against a bare read-and-split loop in the same run."""

import argparse
import gc
import lzma
import re
import struct
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from condorcap.logs.reader import LogFile
from condorcap.runs.request import Request
from condorcap.runs.run import Run

RECORDING = Path(__file__).parent.parent / "pcaps" / "healthy-clear"
PERIOD_S = 60  # longer than the recording
STAMP = "%m/%d/%y %H:%M:%S"
_PORT = re.compile(r"(?<=:)([3-5]\d{4})(?=[>?])")


def _port(port: int, copy: int) -> int:
    return 32768 + (port - 32768 + copy * 7919) % 28000 if port >= 32768 else port


def repeat_capture(host: str, copies: int, target: Path) -> None:
    """The recording again and again, each time later and on other ephemeral ports."""
    data = lzma.decompress((RECORDING / f"{host}.pcap.xz").read_bytes())
    with target.open("wb") as out:
        out.write(data[:24])
        for copy in range(copies):
            records, at = bytearray(data[24:]), 0
            while at < len(records):
                seconds, _, size = struct.unpack_from("<III", records, at)
                struct.pack_into("<I", records, at, seconds + copy * PERIOD_S)
                if records[at + 28 : at + 31] == b"\x08\x00\x45":
                    ports = [
                        _port(each, copy) for each in struct.unpack_from("!HH", records, at + 50)
                    ]
                    struct.pack_into("!HH", records, at + 50, *ports)
                at += 16 + size
            out.write(records)


def repeat_log(name: str, copies: int, target: Path) -> None:
    text = lzma.decompress((RECORDING / "logs" / f"{name}.xz").read_bytes()).decode()
    stamps = set(re.findall(r"(?m)^\d\d/\d\d/\d\d \S{8}", text))
    pieces = _PORT.split(text)
    ports = [int(port) for port in pieces[1::2]]
    with target.open("w") as out:
        for copy in range(copies):
            pieces[1::2] = [str(_port(port, copy)) for port in ports]
            moved = "".join(pieces)
            for stamp in sorted(stamps, reverse=True):
                later = datetime.strptime(stamp, STAMP).replace(tzinfo=UTC)
                later += timedelta(seconds=copy * PERIOD_S)
                moved = moved.replace(stamp, later.strftime(STAMP))
            out.write(moved)


def _best(action: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        started = time.process_time()
        action()
        times.append(time.process_time() - started)
    return min(times)


def logs(name: str, copies: int, captured: int, runs: int, folder: Path) -> str:
    """Processor time, without that of the packet pass."""
    capture, log = folder / "capture.pcap", folder / Path(name).name
    repeat_capture(name.partition("/")[0], captured, capture)
    repeat_log(name, copies, log)
    with log.open() as lines:
        count = sum(1 for _ in lines)

    def bare() -> None:
        with log.open() as lines:
            for line in lines:
                line.split(" ", 3)

    def after_the_packets() -> tuple[float, int]:
        run = Run(Request((str(capture),), logs=(str(log),)))
        last_packet = max(time.process_time() for _ in run.steps())
        return time.process_time() - last_packet, sum(one.lines_matched for one in run.logs.clocks)

    baseline = _best(bare, runs)
    reading = _best(lambda: sum(1 for _ in LogFile(log, time.time_ns())), runs)
    matching, matched = min(after_the_packets() for _ in range(runs))
    return f"{name:<18} {count:>9,} lines, {matched / count:3.0%} matched" + "".join(
        f"   {what} {count / seconds:>9,.0f}/s ({seconds / baseline:4.1f} x bare)"
        for what, seconds in (("read", reading), ("aligned and matched", matching))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=300, help="minutes of log")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    gc.set_threshold(50_000, 20, 20)  # as the command does
    with tempfile.TemporaryDirectory() as folder:
        for captured in (options.copies // 10, options.copies):
            print(f"The capture covers {captured} of the log's {options.copies} minutes")
            for name in ("submit/ShadowLog", "exec1/StartLog"):
                print(logs(name, options.copies, captured, options.runs, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
