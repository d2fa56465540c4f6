"""Build a slot's update with the Scapy layers, then list the updates in a capture.

Usage: python examples/scapy_layers.py [CAPTURE]     (a pcap or pcapng file, plain or .xz)
"""

import lzma
import sys
from collections import defaultdict
from pathlib import Path

from scapy.layers.inet import IP, UDP
from scapy.utils import PcapReader

from dissectors import scapy_layers as cedar
from dissectors.cedar.commands import COLLECTOR_PORT, NUMBERS

RECORDING = Path(__file__).parent.parent / "pcaps/udp-loss/cm.pcap.xz"

cedar.bind()

ad = cedar.CedarAd(attributes=['Name = "slot1@node.example"', "UpdateSequenceNumber = 7"])
update = cedar.CedarMessage(values=[cedar.CedarInt(value=NUMBERS["UPDATE_STARTD_AD"]), ad])
packet = IP(src="192.0.2.7", dst="192.0.2.1") / UDP(sport=40000, dport=COLLECTOR_PORT) / update
IP(bytes(packet))[cedar.CedarMessage].show()

path = Path(sys.argv[1]) if len(sys.argv) > 1 else RECORDING
messages = defaultdict(dict)
with PcapReader(lzma.open(path) if path.suffix == ".xz" else str(path)) as packets:
    for packet in packets:
        if fragment := packet.getlayer(cedar.CedarFragment):
            messages[fragment.sender, fragment.message][fragment.number] = fragment

for (_, number), fragments in messages.items():
    ordered = [fragments[index] for index in sorted(fragments)]
    if not ordered[-1].last or ordered[-1].number >= len(ordered):
        print(f"{number}: incomplete, only fragments {sorted(fragments)} arrived")
    elif isinstance(message := cedar.reassemble(ordered), cedar.CedarMessage):
        names = [entry for ad in message.ads for entry in ad.attributes if entry[:6] == b"Name ="]
        print(f"{number}: {len(ordered)} fragments, {names}")
    else:
        print(f"{number}: {len(ordered)} fragments, behind a security header")
