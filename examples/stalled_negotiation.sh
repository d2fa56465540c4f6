#!/bin/sh
# Jobs stay idle although slots are free, and the SchedLog says that the negotiator timed out.
# Run from the top of the repository.
set -eu
pool=pcaps/negotiator-firewall

# The submit host sees only a daemon.stall: the negotiator falls silent in mid-round.
condorcap analyze $pool/submit.pcap.xz

# The central manager's capture shows why. One execute node drops its SYNs (connect.timeout),
# and the negotiator waits for that node while the schedd gives up (negotiator.blocked).
condorcap analyze $pool/cm.pcap.xz --log $pool/logs/cm

# The cure is to open that node's firewall.
