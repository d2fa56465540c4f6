#!/usr/bin/env python3
"""Measures `condorcap sniff` under load that is sent inside a namespace of its own. Needs root.

rate      holds --rate packets a second for --seconds (30,000 for 60), without a drop
highest   raises the rate by a quarter at a time, until packets are dropped
overload  drops packets of its own, and must not report them as loss
ads       tracks 200,000 ads in under 300 MB
churn     does not grow over ten minutes of senders and connections that come and go

The sniffer has one core to itself and the sender another, if nothing else is running.
"""

import argparse
import itertools
import json
import os
import re
import signal
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.machines import Machine
from tests.namespaces import Sniff, private_network, wire

SLOTS = 64
CORES = sorted(os.sched_getaffinity(0))


class Watched:
    def __init__(self, sniff, output):
        self.sniff, self.output, self.pid = sniff, output, sniff.process.pid
        self.sent = 0

    def load(self, bursts, rate, seconds):
        """Sends lists of frames at so many frames a second, and gives the rate reached."""
        start, sent = time.monotonic(), 0
        with wire() as sender:
            for frames in bursts:
                for frame in frames:
                    sender.send(frame)
                sent += len(frames)
                elapsed = time.monotonic() - start
                if elapsed >= seconds:
                    break
                if sent / rate > elapsed + 0.002:
                    time.sleep(sent / rate - elapsed)
        self.sent += sent
        return sent / (time.monotonic() - start)

    def megabytes(self, field="VmRSS"):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6

    def cpu_seconds(self):
        """Spent running, and spent waiting for a core that others held."""
        return [int(n) / 1e9 for n in Path(f"/proc/{self.pid}/schedstat").read_text().split()[:2]]

    def finish(self):
        """The last interval, the closing report, and the most memory held up to its end."""
        time.sleep(2.5)
        self.sniff.process.send_signal(signal.SIGTERM)
        _, status, usage = os.wait4(self.pid, 0)
        assert status == 0, self.sniff.process.stderr.read()
        *_, last, report = self.output.read_text().splitlines()
        return json.loads(last), json.loads(report), usage.ru_maxrss * 1024 / 1e6


@contextmanager
def watching(program, *arguments):
    with private_network(), tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out")
        options = ("-i", "watched", "--interval", 1, "--metrics", 9118, *arguments)
        with output.open("w") as out, Sniff(*options, program=program, stdout=out) as sniff:
            os.sched_setaffinity(sniff.process.pid, CORES[-1:])
            os.sched_setaffinity(0, CORES[:1])
            yield Watched(sniff, output)


def updates(ads):
    machines = [Machine(number, SLOTS) for number in range(1, -(-ads // SLOTS) + 1)]
    return (machine.update() for machine in itertools.cycle(machines) for _ in range(SLOTS))


def total(report, column):
    return sum(row[column] for row in report["loss"])


def say(text):
    print(f"{text} [load average {os.getloadavg()[0]:.1f}]", flush=True)


def hold(program, wanted, seconds, ads):
    """Whether every packet was analysed, and whether the sender kept up."""
    bursts = updates(ads)
    with watching(program) as run:
        before = run.cpu_seconds()
        reached = run.load(bursts, wanted, seconds)
        ran, waited = ((b - a) / seconds for a, b in zip(before, run.cpu_seconds(), strict=True))
        _, report, peak = run.finish()
    capture = report["capture"]
    say(
        f"{reached:,.0f} packets/s for {seconds} s: {capture['packets']:,} of {run.sent:,} "
        f"captured, {capture['dropped']:,} dropped, {total(report, 'received'):,} updates, "
        f"{total(report, 'lost')} lost, {ran:.0%} of a core (and kept from it {waited:.0%} of the "
        f"time), {peak:.0f} MB"
    )
    return capture["packets"] == run.sent and not total(report, "lost"), reached > wanted * 0.99


def rate(program, options):
    return all(hold(program, options.rate or 30_000, options.seconds or 60, 200_000))


def highest(program, options):
    wanted, held = options.rate or 30_000, 0
    for _ in range(20):
        whole, kept_up = hold(program, wanted, options.seconds or 60, 200_000)
        if not whole or not kept_up:
            break
        held, wanted = wanted, round(wanted * 1.25)
    say(f"highest rate held: {held:,} packets/s" + (", the sender's limit" if whole else ""))
    return held > 0


def overload(program, options):
    """It shares the sender's core at a low priority, so no machine is too fast for this."""
    with watching(program) as run:
        os.sched_setaffinity(run.pid, CORES[:1])
        os.setpriority(os.PRIO_PROCESS, run.pid, os.getpriority(os.PRIO_PROCESS, 0) + 8)
        reached = run.load(updates(2_000), options.rate or 10**6, options.seconds or 30)
        _, report, _ = run.finish()
    capture, found = report["capture"], [finding["id"] for finding in report["findings"]]
    blamed = total(report, "lost") + total(report, "possibly_vanished")
    say(
        f"{reached:,.0f} packets/s: {capture['packets']:,} captured + {capture['dropped']:,} "
        f"dropped of {run.sent:,} sent; {total(report, 'uncertain'):,} updates uncertain, "
        f"{blamed} lost; findings: {found}"
    )
    return 0 < capture["dropped"] == run.sent - capture["packets"] and not blamed


def ads(program, options):
    """Every ad is updated twice, and one update in a hundred lacks a datagram."""
    bursts = itertools.islice(updates(200_000), 400_000)
    lossy = (frames[:-1] if n % 101 == 50 else frames for n, frames in enumerate(bursts))
    with watching(program) as run:
        run.load(lossy, options.rate or 30_000, 600)
        last, report, peak = run.finish()
    say(
        f"{last['tracked_ads']:,} ads in {peak:.0f} MB at most; {total(report, 'lost'):,} updates "
        f"lost, {report['capture']['dropped']:,} packets dropped"
    )
    return last["tracked_ads"] >= 200_000 and peak < 300


def comings_and_goings():
    """Each host connects three times, once without ever closing, updates 8 slots, and is gone."""
    for number in itertools.count(1):
        machine = Machine(number, 8)
        yield from (machine.connection(), machine.connection(), machine.connection()[:8])
        yield from (machine.update() for _ in range(16))


def churn(program, options):
    """Forgetting is set to a minute, so that it takes effect within the run."""
    bursts, sizes, step = comings_and_goings(), [], (options.seconds or 600) / 10
    with watching(program, "--forget", 60) as run:
        for tenth in range(1, 14):  # the first three fill the tables
            run.load(bursts, options.rate or 3_000, step)
            sizes.append(run.megabytes())
            say(f"{tenth * step:.0f} s: {sizes[-1]:.1f} MB after {run.sent:,} packets")
        run.finish()
    say(f"growth over the last {10 * step:.0f} s: {sizes[-1] - sizes[2]:+.1f} MB")
    return sizes[-1] < sizes[2] * 1.02


def main():
    parts = {part.__name__: part for part in (rate, highest, overload, ads, churn)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--program", help="an installed condorcap (default: this source tree)")
    parser.add_argument("--rate", type=int, help="packets a second")
    parser.add_argument("--seconds", type=int)
    options = parser.parse_args()
    program = [options.program] if options.program else [sys.executable, "-m", "condorcap"]
    met = parts[options.part](program, options)
    print("met" if met else "NOT MET")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
