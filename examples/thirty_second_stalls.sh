#!/bin/sh
# Jobs take a minute to start, and the network gets the blame.
# Run from the top of the repository.
set -eu
pool=pcaps/dns-stall-server

# From the submit host, daemon.stall clears the network: the startd's host acknowledges at once,
# and the startd then says nothing for 30 s, twice. A repeated length is a time-out.
condorcap analyze $pool/submit.pcap.xz

# A capture on that host, with port 53 in it, shows what the startd waits for: dns.stall.
condorcap analyze $pool/exec1.pcap.xz --log $pool/logs/exec1

# The cure is a name server that answers, or addresses instead of names in ALLOW_*.
