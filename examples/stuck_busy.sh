#!/bin/sh
# A job has ended, but its slot stays Busy and the output never comes back.
# Run from the top of the repository.
set -eu
pool=pcaps/one-way-firewall

# Capture on the execute node, since the submit host never sees what a firewall drops.
# path.one_way: its SYNs to the shadow go unanswered, while keep-alives still renew the claim.
condorcap analyze $pool/exec1.pcap.xz

# Here are those keep-alives, arriving all the while.
condorcap messages $pool/exec1.pcap.xz --command ALIVE

# The cure is to let the execute node open connections to the submit host.
