#!/bin/sh
# A slot keeps vanishing from condor_status, and the pool sends its updates over UDP.
# Run from the top of the repository.
set -eu
pool=pcaps/udp-first-slot

# Capture on the collector's host. udp.update_loss names the sender and the slot, and
# udp.loss_bias shows that it is always the first datagram of a burst that goes missing.
condorcap analyze $pool/cm.pcap.xz

# A second capture, on that sender, shows that every datagram left it: the path is at fault.
condorcap compare $pool/exec1.pcap.xz $pool/cm.pcap.xz

# The cure is UPDATE_COLLECTOR_WITH_TCP = true on the sender.
