#!/usr/bin/env python3
"""Add `udp_updates` to each folder's truth.json: count_updates.py FOLDER...

Compares what exec1 sent (exec1.pcap) with what reached the collector (cm.pcap). It uses tshark and
the fragment header only, so it shares nothing with the analyzer that it checks.
"""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path


def fragments(capture: Path, host: dict[str, str]) -> dict[str, set[str]]:
    """Fragment numbers by message id."""
    keep = (
        f"udp.dstport == 9618 && !icmp && !icmpv6 && (ip.src == {host['ip']} || ipv6.src == "
        f"{host['ip6']})"
    )
    payloads = subprocess.check_output(
        ["tshark", "-r", capture, "-Y", keep, "-T", "fields", "-e", "udp.payload"],
        text=True,
        stderr=subprocess.DEVNULL,
    )
    messages = defaultdict(set)
    for payload in payloads.split():
        if payload.startswith(b"MaGic6.0".hex()):
            messages[payload[26:50]].add(payload[18:22])
    return messages


for folder in map(Path, sys.argv[1:]):
    truth = json.loads((folder / "truth.json").read_text())
    sent, arrived = (
        fragments(folder / f"{name}.pcap", truth["hosts"]["exec1"]) for name in ("exec1", "cm")
    )
    complete = sum(arrived.get(message) == parts for message, parts in sent.items())
    vanished = sum(message not in arrived for message in sent)
    truth["udp_updates"] = {
        "sender": "exec1",
        "sent": len(sent),
        "complete": complete,
        "incomplete": len(sent) - complete - vanished,
        "vanished": vanished,
        "datagrams_sent": sum(map(len, sent.values())),
        "datagrams_arrived": sum(map(len, arrived.values())),
    }
    (folder / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")
    print(folder.name, truth["udp_updates"], truth.get("router_dropped_packets"))
