"""Processor time of `condorcap analyze` beside tshark's and tcptrace's, and its peak memory."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# -P: the installed package, not a checkout that happens to be the current folder.
CONDORCAP = [sys.executable, "-P", "-m", "condorcap"]
# Like the command, it does not free its tables on the way out.
_CALL = "import condorcap, os, sys; kept = condorcap.analyze(sys.argv[1]); os._exit(0)"
API = [sys.executable, "-P", "-c", _CALL]
PEERS = {
    "tshark": ["tshark", "-n", "-q", "-z", "conv,tcp", "-z", "conv,udp", "-z", "expert", "-r"],
    "tcptrace": ["tcptrace", "-n", "-l", "-r", "-u"],
}


def measure(command: list[str], patience: float) -> tuple[float, float] | None:
    """Processor seconds and peak megabytes, or None if it took too long or a peer failed."""
    child = subprocess.Popen(
        ["timeout", str(patience), *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 124) and command[0] not in PEERS:
        sys.exit(f"{' '.join(command)} ended with status {child.returncode}")
    return None if child.returncode else (usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def compare(name: str, capture: Path, runs: int, patience: float, own: dict[str, list[str]]) -> str:
    """The programs take turns, and the best run of each counts. `own` are other ways to read it."""
    commands = {"condorcap": [*CONDORCAP, "analyze"]}
    commands |= {peer: command for peer, command in PEERS.items() if shutil.which(peer)}
    commands |= own
    results: dict[str, list[tuple[float, float]]] = {program: [] for program in commands}
    for run in range(runs):
        for program, command in commands.items():
            if not run or results[program]:
                results[program] += filter(None, [measure([*command, str(capture)], patience)])
            if program == "scrub":
                shutil.rmtree(command[-1], ignore_errors=True)
    if not results["condorcap"]:
        return f"{name:<16} condorcap took over {patience:.0f} s"
    seconds, megabytes = min(results["condorcap"])
    cells = [
        f"{name:<16} {capture.stat().st_size / 1e6:6.0f} MB {seconds:7.2f} s {megabytes:5.0f} MB"
    ]
    for peer in PEERS:
        if peer not in commands:
            cells.append(f"{peer} is not installed")
        elif results[peer]:
            cells.append(f"{seconds / min(results[peer])[0]:5.2f} x {peer}")
        else:
            cells.append(f"{peer} failed or took over {patience:.0f} s")
    for way in own:
        if results[way]:
            taken, held = min(results[way])
            cells.append(f"{way} {taken / seconds:4.2f} x analyze, {held:.0f} MB")
    return "   ".join(cells)


def shapes(busy_collector: Path | None) -> Iterator[tuple[str, Path]]:
    """Built by another process, whose memory would otherwise count as the children's."""
    builder = [sys.executable, str(Path(__file__).with_name("shapes.py"))]
    sources = {"collector": [str(busy_collector)]} if busy_collector else {}
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "shape.pcap")
        for shape, source in (sources | {"short": [], "bulk": []}).items():
            for size in (1, 10):
                subprocess.run([*builder, shape, str(size), str(capture), *source], check=True)
                yield f"{shape} x{size}", capture
        for tenths in (1, 10):
            pool = [sys.executable, "-m", "benchmarks.big_pool", str(tenths), str(capture)]
            subprocess.run(pool, cwd=Path(__file__).parent.parent, check=True)
            yield f"big pool {tenths}/10", capture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", nargs="*", type=Path, help="time these, not the four shapes")
    parser.add_argument(
        "--busy-collector", type=Path, help="that scenario's cm.pcap, for its shape"
    )
    parser.add_argument("--own", action="store_true", help="time the Python API and scrub too")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--patience", type=float, default=600, help="seconds to allow a program")
    options = parser.parse_args()
    print(subprocess.check_output([*CONDORCAP, "--version"], text=True), end="")
    print(f"{'capture':<16} {'size':>9} {'processor':>9} {'memory':>8}")
    named = [(path.name, path) for path in options.captures]
    with tempfile.TemporaryDirectory() as folder:
        scrub = [*CONDORCAP, "scrub", "-o", f"{folder}/scrubbed"]
        own = {"api": API, "scrub": scrub} if options.own else {}
        for name, capture in named or shapes(options.busy_collector):
            print(compare(name, capture, options.runs, options.patience, own), flush=True)


if __name__ == "__main__":
    main()
