"""Put two plots side by side in a figure of your own.

Usage: python examples/dashboard.py [OUTPUT.png [CAPTURE...]]
"""

import sys

from matplotlib.figure import Figure

import condorcap

output = sys.argv[1] if len(sys.argv) > 1 else "dashboard.png"
result = condorcap.analyze(sys.argv[2:] or "pcaps/udp-first-slot/cm.pcap.xz")

figure = Figure(figsize=(19, 7), layout="constrained")
left, right = figure.subplots(1, 2)
result.plot_loss(left)
result.plot_slots(right)
figure.savefig(output)
print(f"wrote {output}")
