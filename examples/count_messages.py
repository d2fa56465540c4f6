"""Count messages and bytes by command, without holding the capture in memory.

Usage: python examples/count_messages.py [CAPTURE...]
"""

import sys
from collections import Counter

import condorcap

counts, sizes = Counter(), Counter()
for message in condorcap.messages(sys.argv[1:] or "pcaps/healthy-clear/submit.pcap.xz"):
    counts[message["command"]] += 1
    sizes[message["command"]] += message["size"]

for command, size in sizes.most_common():
    print(f"{command or 'unknown':28} {counts[command]:6} messages {size:10,} bytes")
