#!/bin/sh
# Jobs start, fail at once and start again. The submit host has two networks.
# Run from the top of the repository.
set -eu
pool=pcaps/wrong-interface

# Every attempt gets as far as fetching its input.
condorcap jobs $pool/exec1.pcap.xz

# address.mismatch: the shadow speaks from one address and advertises the other, so the starter's
# connections back to it fail (connect.unreachable).
condorcap analyze $pool/exec1.pcap.xz

# The cure is NETWORK_INTERFACE on the submit host, set to the address that the pool can reach.
