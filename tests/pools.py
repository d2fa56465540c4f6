"""Builds the capture of a pool's UDP updates."""

from dissectors.packet import SECOND
from tests import wire
from tests.captures import START, timed, write_pcap


def write_pool(path, hosts, slots, rounds, loses, period=10 * SECOND):
    """Each host sends `rounds` updates for each of `slots`, which are names with {} for the host.

    `loses(host, slot, round)` says which lose their second datagram; all three count from 0.
    """
    records = []
    for host in range(hosts):
        sender = f"10.1.{host // 250}.{host % 250 + 1}"
        for turn in range(rounds):
            frames = []
            for slot, name in enumerate(slots):
                update = wire.update(name.replace("{}", f"node{host}"), turn + 1, padding=18)
                datagrams = wire.datagrams(update, turn * len(slots) + slot, sender=sender)
                frames += datagrams[:1] if loses(host, slot, turn) else datagrams
            records += timed(frames, 1000, START + turn * period + host * period // hosts)
    return write_pcap(path, sorted(records))
