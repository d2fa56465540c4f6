"""From one captured record to the packet of its innermost IP layer.

Throughout, `start` and `end` bound the captured bytes, and `wire_end` is where they would end
had the snap length not cut them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from librt.strings import read_u16_be, read_u32_be

from dissectors.limits import TUNNEL_DEPTH, Overruns
from dissectors.network import links
from dissectors.network.addresses import Addresses
from dissectors.network.duplicates import DuplicateDetector
from dissectors.network.fragments import FragmentTable
from dissectors.packet import ICMP, ICMPV6, TCP, UDP, Packet

if TYPE_CHECKING:
    from mypy_extensions import i64

IPV4_IN_IP: Final = 4
IPV6_IN_IP: Final = 41
IPV6_FRAGMENT: Final = 44
GRE: Final = 47
_AUTHENTICATION_HEADER: Final = 51
# IP protocols that may have a pool's traffic inside. Others, such as IGMP and VRRP, hide nothing.
_CLOSED_TUNNELS: Final = {50: "ESP", 97: "EtherIP", 108: "IPComp", 115: "L2TP", 137: "MPLS in IP"}
_MOST_OBSTACLES: Final = 16


def extension_header_size(protocol: int, data: bytes, start: int) -> int:
    """The size of the header at `start`, or 0 if `protocol` is not one to be skipped."""
    if protocol in (0, 43, 60):  # hop-by-hop options, routing, destination options
        return 8 + 8 * data[start + 1]
    if protocol == _AUTHENTICATION_HEADER:
        return 8 + 4 * data[start + 1]
    return 0


class PacketDecoder:
    """Decodes the records of one capture point, in the order they were recorded."""

    __slots__ = (
        "_addresses", "_depth", "_duplicates", "_overruns", "_place", "fragments",
        "unreadable",
    )  # fmt: skip

    def __init__(self, overruns: Overruns) -> None:
        self._overruns = overruns
        self._addresses = Addresses()
        self.fragments = FragmentTable(overruns)
        self.unreadable: dict[str, int] = {}  # records that may hide IP traffic, by the obstacle
        self._duplicates = DuplicateDetector()
        self._depth: i64 = 0  # of the record in hand
        self._place: i64 = 0  # a digest of its link header and TTLs

    def note_drops(self, count: int) -> None:
        """The file says that so many packets were dropped before the next record."""

    def decode(
        self,
        link_type: i64,
        data: bytes,
        start: i64,
        end: i64,
        wire_length: i64,
        time: int,
        frame: int,
    ) -> Packet | None:
        """The TCP, UDP or ICMP packet that the record `data[start:end]` holds or completes."""
        wire_end = start + wire_length
        if wire_end < end:
            wire_end = end
        self._depth = 0
        if (
            link_type == links.ETHERNET
            and end - start > 14
            and data[start + 12] == 8
            and data[start + 13] == 0
        ):
            self._place = 0
            start += 14
        else:
            ip_start: i64 = links.find_ip(link_type, data, start, end)
            if ip_start < 0:
                return self._no_ip(ip_start, link_type)
            # Longer headers, such as NFLOG's, can differ for every packet.
            digest: i64 = hash(data[start:ip_start]) if 0 < ip_start - start < 32 else 0
            self._place = digest & 0xFFFFF00
            start = ip_start
        packet = self._ip(data, start, end, wire_end, time, frame)
        if packet is not None and self._duplicates.is_duplicate(packet, self._place):
            packet.duplicate = True
        return packet

    def _ip(
        self, data: bytes, start: i64, end: i64, wire_end: i64, time: int, frame: int
    ) -> Packet | None:
        if start + 20 > end:
            return self._no_ip(links.CUT, 0)
        first: i64 = data[start]
        if not 0x45 <= first <= 0x4F:
            if first >> 4 != 6:
                return self._give_up("malformed IP header")
            return self._ipv6(data, start, end, wire_end, time, frame)
        length: i64 = int(read_u16_be(data, start + 2))
        if length:  # segmentation offload leaves it 0
            wire_end = start + length
            if wire_end < end:
                end = wire_end
        source = self._addresses.ipv4(int(read_u32_be(data, start + 12)))
        destination = self._addresses.ipv4(int(read_u32_be(data, start + 16)))
        packet = Packet(time, frame, data[start + 9], source, destination)
        packet.ip_id = int(read_u16_be(data, start + 4))
        packet.ip_length = wire_end - start
        self._place += data[start + 8]
        fragment: i64 = int(read_u16_be(data, start + 6)) & 0x3FFF
        start += (first - 0x40) * 4
        if fragment:
            offset = (fragment & 0x1FFF) * 8
            is_last = fragment < 0x2000
            return self._fragment(
                packet, packet.ip_id, offset, is_last, data[start:end], wire_end - start
            )
        return self._transport(packet, data, start, end, wire_end)

    def _ipv6(
        self, data: bytes, start: i64, end: i64, wire_end: i64, time: int, frame: int
    ) -> Packet | None:
        if start + 40 > end:
            return self._no_ip(links.CUT, 0)
        length: i64 = int(read_u16_be(data, start + 4))
        if length:  # 0 in a jumbogram
            wire_end = start + 40 + length
            if wire_end < end:
                end = wire_end
        source = self._addresses.text(data[start + 8 : start + 24])
        destination = self._addresses.text(data[start + 24 : start + 40])
        packet = Packet(time, frame, data[start + 6], source, destination)
        packet.ip_length = wire_end - start
        self._place += data[start + 7]
        return self._transport(packet, data, start + 40, end, wire_end)

    def _transport(
        self, packet: Packet, data: bytes, start: i64, end: i64, wire_end: i64
    ) -> Packet | None:
        if packet.protocol == TCP:
            if start + 20 > end:
                return self._give_up("cut before the TCP header ends")
            body: i64 = start + (data[start + 12] >> 4) * 4
            if body < start + 20 or body > wire_end:
                return self._give_up("malformed TCP header")
            packet.destination_port = int(read_u16_be(data, start + 2))
            packet.seq = int(read_u32_be(data, start + 4))
            packet.ack = int(read_u32_be(data, start + 8))
            packet.flags = data[start + 13]
            packet.window = int(read_u16_be(data, start + 14))
            if body > start + 20:
                packet.options = data[start + 20 : body if body < end else end]
        elif packet.protocol == UDP:
            body = start + 8
            if body > end:
                return self._give_up("cut before the UDP header ends")
            length: i64 = int(read_u16_be(data, start + 4))
            if length >= 8 and start + length < wire_end:
                wire_end = start + length
                if wire_end < end:
                    end = wire_end
            port: i64 = int(read_u16_be(data, start + 2))
            if 4754 <= port <= 8472 and links.is_udp_tunnel(port, data, body, end):
                return self._inner(
                    packet, data, links.udp_tunnel(port, data, body, end), end, wire_end
                )
            packet.destination_port = port
        else:
            return self._other(packet, data, start, end, wire_end)
        packet.source_port = int(read_u16_be(data, start))
        packet.length = wire_end - body
        if body < end:
            packet.payload = data[body:end]
        return packet

    def _other(
        self, packet: Packet, data: bytes, start: i64, end: i64, wire_end: i64
    ) -> Packet | None:
        """ICMP, or what stands between an IP header and the transport."""
        if start + 4 > end:
            return None
        protocol = packet.protocol
        if protocol in (ICMP, ICMPV6):
            packet.length = wire_end - start
            packet.payload = data[start:end]
            return packet
        if protocol in (IPV4_IN_IP, IPV6_IN_IP):
            return self._inner(packet, data, start, end, wire_end)
        if protocol == GRE:
            return self._inner(packet, data, links.gre(data, start, end), end, wire_end)
        if protocol in _CLOSED_TUNNELS:
            return self._give_up(_CLOSED_TUNNELS[protocol])
        if start + 8 > end or self._is_too_deep():
            return None
        packet.protocol = data[start]
        if protocol != IPV6_FRAGMENT:
            size = extension_header_size(protocol, data, start)
            return self._transport(packet, data, start + size, end, wire_end) if size else None
        field: i64 = int(read_u16_be(data, start + 2))
        identification = int(read_u32_be(data, start + 4))
        start += 8
        if not field & 0xFFF9:  # the only fragment
            return self._transport(packet, data, start, end, wire_end)
        return self._fragment(
            packet, identification, field & 0xFFF8, not field & 1, data[start:end], wire_end - start
        )

    def _fragment(
        self,
        packet: Packet,
        identification: int,
        offset: int,
        is_last: bool,
        content: bytes,
        length: int,
    ) -> Packet | None:
        key = (packet.source, packet.destination, packet.protocol, identification)
        datagram = self.fragments.add(key, offset, length, content, is_last, packet)
        if datagram is None:
            return None
        packet.ip_length += datagram.length - length
        content = datagram.content()
        return self._transport(packet, content, 0, len(content), datagram.length)

    def _inner(
        self, outer: Packet, data: bytes, start: i64, end: i64, wire_end: i64
    ) -> Packet | None:
        if start < 0:
            return self._no_ip(start, 0)
        if self._is_too_deep():
            return None
        return self._ip(data, start, end, wire_end, outer.time, outer.frame)

    def _no_ip(self, reason: int, link_type: int) -> Packet | None:
        return None if reason == links.NO_IP else self._give_up(links.obstacle(reason, link_type))

    def _give_up(self, obstacle: str) -> Packet | None:
        if obstacle not in self.unreadable and len(self.unreadable) >= _MOST_OBSTACLES:
            obstacle = "other kinds"
        self.unreadable[obstacle] = self.unreadable.get(obstacle, 0) + 1
        return None

    def _is_too_deep(self) -> bool:
        self._depth += 1
        if self._depth > TUNNEL_DEPTH:
            self._overruns.count("tunnel depth")
        return self._depth > TUNNEL_DEPTH
