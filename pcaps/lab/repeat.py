#!/usr/bin/env python3
"""Make a longer capture for timing: repeat.py COPIES < in.pcap > out.pcap

Each copy follows the last in time and comes from another /16. Payloads are untouched, so its loss
figures mean nothing. Input is little-endian Ethernet pcap, as the lab records it.
"""

import struct
import sys

data = sys.stdin.buffer.read()
records, offset = [], 24
while offset < len(data):
    seconds, _, size, _ = struct.unpack_from("<IIII", data, offset)
    records.append((seconds, offset, offset + 16 + size))
    offset += 16 + size
span = records[-1][0] - records[0][0] + 1
sys.stdout.buffer.write(data[:24])
for copy in range(int(sys.argv[1])):
    for seconds, start, end in records:
        record = bytearray(data[start:end])
        struct.pack_into("<I", record, 0, seconds + copy * span)
        if record[28:30] == b"\x08\x00":
            record[43] = record[47] = (record[43] + copy) % 256
        sys.stdout.buffer.write(record)
