"""Print a capture's findings, and the ads that lose the most updates.

Usage: python examples/lossy_slots.py [CAPTURE...]
"""

import sys

import condorcap

result = condorcap.analyze(sys.argv[1:] or "pcaps/udp-first-slot/cm.pcap.xz")

for finding in result.findings:
    print(f"{finding.severity} {finding.id}: {finding.summary!r}")

ads = result.loss_by_ad
for ad in ads[ads.lost > 0].nlargest(10, "lost").itertuples():
    # !r, since a name from the wire can hold terminal escapes.
    print(f"{ad.name!r} lost {ad.lost} of {ad.received + ad.lost}")
