"""The packet pass over one capture point: it spools every record, and decides which ones stay."""

from __future__ import annotations

from collections import OrderedDict
from typing import Final

from librt.strings import BytesWriter, write_u32_be

from condorcap.capture.files import Capture
from condorcap.scrub.datagrams import Datagrams
from condorcap.scrub.headers import NO_CHECKSUM, Layer, checksum, innermost_layer, write_link_header
from condorcap.scrub.lookups import scrub_dns
from condorcap.scrub.records import Record, Tap
from condorcap.scrub.spool import UNCLAIMED, Place, Span, Spool
from condorcap.scrub.streams import Streams
from condorcap.scrub.values import FILLER, Values
from condorcap.traffic.analyzer import Analyzer
from condorcap.traffic.flow import Flow, TcpFlow
from dissectors.cedar.commands import COLLECTOR_PORT
from dissectors.cedar.datagrams import DatagramMessage, looks_like_cedar
from dissectors.cedar.message import Message
from dissectors.network import icmp
from dissectors.packet import DNS_PORT, ICMPV6, TCP, UDP, Packet

_KEPT: Final = -1  # lower owners are pairs of hosts, whose IP fragments may never be put together
_MOST_FRAGMENTED: Final = 4096
_FIRST_UNPRIVILEGED_PORT: Final = 1024
_ANNOUNCED_PORTS: Final = ("port", "syscall_port", "log_port")  # by the standard universe


class PacketScrubber:
    def __init__(self, capture: Capture, spool: Spool, values: Values) -> None:
        self._capture = capture
        self._spool = spool
        self._renaming = values.text.renaming
        self._streams, self._datagrams = Streams(spool, values), Datagrams(spool, values)
        self._decoder, capture.info.decoder = capture.info.decoder, Tap(self._take)
        self._first_frames = capture.info.first_frames
        self._reached = 0  # files, as of the latest record
        self._spans: list[tuple[Span, int]] = []  # of the files that have records, by their number
        self._analyzer = Analyzer(capture.info)
        self._places: dict[int, list[Place]] = {}  # by frame, until the analyzer has seen it
        self._fragments: OrderedDict[bytes, dict[tuple[int, int], Place]] = OrderedDict()
        self._pairs: dict[bytes, int] = {}
        self._kept_pairs = {_KEPT}
        self._kept_flows = bytearray()
        self._announced: set[int] = set()
        self._analyzer.counts_updates = False
        hooks = self._analyzer.hooks
        hooks.packet.append(self._packet)
        hooks.message.append(self._message)
        hooks.icmp.append(self._icmp_error)
        hooks.flow_closed.append(self._flow_closed)

    def read(self) -> None:
        for batch in self._capture.batches():
            self._analyzer.feed(batch)
            last = batch[-1].frame  # later ones are held back while their order is in doubt
            self._places = {frame: one for frame, one in self._places.items() if frame > last}
        self._analyzer.finish()
        self._end_file()

    def files(self) -> list[tuple[Span, int | None]]:
        """Those that have records, and their drops. The last takes the drops of the others."""
        drops = dict(self._capture.info.dropped_by_file)
        files = [(span, drops.pop(number, None)) for span, number in self._spans]
        if drops:
            files[-1] = (files[-1][0], (files[-1][1] or 0) + sum(drops.values()))
        return files

    def keeps(self, owner: int) -> bool:
        if owner < 0:
            return owner in self._kept_pairs
        return owner < len(self._kept_flows) and self._kept_flows[owner] > 0

    def _take(self, record: Record) -> Packet | None:
        if len(self._first_frames) > self._reached:
            self._end_file()
            self._reached = len(self._first_frames)
        packet = self._decoder.decode(
            record.link_type, record.data, record.start, record.end, record.wire_size, record.time,
            record.frame,
        )  # fmt: skip
        if not self._add(record, packet):
            self._spool.add(Place(record, UNCLAIMED, b"", 0, 0))  # for its time and its drops
        return packet

    def _end_file(self) -> None:
        if self._reached:
            self._spans.append((self._spool.end_span(), self._reached - 1))

    def _add(self, record: Record, packet: Packet | None) -> bool:
        layer = innermost_layer(record)
        if layer is None or (packet is not None and packet.duplicate):
            return False
        if layer.id:
            return layer.protocol in (TCP, UDP) and self._add_fragment(record, layer, packet)
        if packet is None or packet.protocol != layer.protocol:
            return False
        if layer.protocol not in (TCP, UDP):
            return self._add_icmp(record, layer, packet)
        if layer.protocol == UDP and packet.has_dns_port:
            return self._add_lookup(record, layer, packet)
        header = layer.transport_header()
        size = layer.captured - len(header)
        self._places[packet.frame] = [self._write(record, layer, UNCLAIMED, header, size)]
        return True

    def _write(
        self,
        record: Record,
        layer: Layer,
        owner: int,
        header: bytes,
        size: int,
        payload: bytes = b"",
    ) -> Place:
        """Without a payload, `size` bytes are left blank."""
        uncaptured = layer.size - layer.captured
        out = BytesWriter()
        write_link_header(out, record, layer, self._renaming)
        layer.write_header(out, self._renaming, len(header) + size + uncaptured)
        out.write(header)
        place = Place(record, owner, out.getvalue(), size, uncaptured)
        place.payload = payload
        self._spool.add(place)
        return place

    def _add_lookup(self, record: Record, layer: Layer, packet: Packet) -> bool:
        message = scrub_dns(packet.payload, self._renaming)
        if message is not None:
            size = min(8 + len(message) + packet.length - len(packet.payload), 0xFFFF)
            header = layer.transport_header()[:4] + size.to_bytes(2) + NO_CHECKSUM
            self._write(record, layer, _KEPT, header, len(message), message)
        return message is not None

    def _add_fragment(self, record: Record, layer: Layer, packet: Packet | None) -> bool:
        content = layer.content()
        pieces = self._fragments.setdefault(layer.hosts + layer.id, {})
        if (layer.offset, hash(content)) in pieces:
            return False  # recorded twice
        if len(self._fragments) > _MOST_FRAGMENTED:
            self._fragments.popitem(last=False)
        owner = self._pairs.setdefault(layer.hosts, _KEPT - 1 - len(self._pairs))
        header, payload = layer.transport_header(), b""
        if layer.protocol == UDP and header and _is_cedar(content, layer.size):
            self._kept_pairs.add(owner)
            payload = self._datagrams.alone(content[len(header) :])
        place = self._write(record, layer, owner, header, len(content) - len(header), payload)
        place.offset = layer.offset + len(header)  # in the IP datagram, for now
        pieces[layer.offset, hash(content)] = place
        if packet is not None and packet.protocol == layer.protocol:
            size = 8 if layer.protocol == UDP else 20 + len(packet.options)
            places = [one for one in pieces.values() if not one.is_assembled]  # ids are used again
            self._places[packet.frame] = places
            for one in places:
                one.offset, one.is_assembled = one.offset - size, True
        return True

    def _add_icmp(self, record: Record, layer: Layer, packet: Packet) -> bool:
        error, message = icmp.parse_error(packet), packet.payload
        if error is None:
            return False
        try:
            inner = Layer(message, 8, len(message), len(message))
        except IndexError:
            return False
        content, quoted = inner.content(), error.quoted
        header = inner.transport_header()
        rest = content[len(header) :]
        payload = b""
        if inner.protocol == UDP and quoted.has_dns_port:
            payload = scrub_dns(rest, self._renaming) or b""
        elif inner.protocol == UDP and looks_like_cedar(quoted):
            payload = self._datagrams.alone(rest)
        payload = payload[: len(rest)].ljust(len(rest), FILLER)
        out = BytesWriter()
        write_u32_be(out, error.mtu or 0)
        inner.write_header(out, self._renaming, inner.size)
        headers = out.getvalue() + header
        summed = message[:2] + headers + payload
        if layer.protocol == ICMPV6:
            pseudo_header = (len(summed) + 2).to_bytes(4) + ICMPV6.to_bytes(4)
            summed = self._renaming.pair(layer.hosts) + pseudo_header + summed
        headers = message[:2] + checksum(summed) + headers
        place = self._write(record, layer, UNCLAIMED, headers, len(payload), payload)
        self._places[packet.frame] = [place]
        return True

    def _packet(self, flow: Flow, packet: Packet) -> None:
        places = self._places.get(packet.frame)
        if not places:
            return
        self._spool.claim(places, flow.id)
        if isinstance(flow, TcpFlow):
            if packet.payload:
                self._streams.packet(flow, packet, places)
        elif flow.condor:
            self._datagrams.packet(flow.id, packet, places)

    def _message(self, flow: Flow, message: Message) -> None:
        if isinstance(flow, TcpFlow):
            self._streams.message(flow, message)
            if message.name and message.name.endswith(("_stream reply", "universe ports")):
                self._announced.update(message.integer(field) or 0 for field in _ANNOUNCED_PORTS)
        elif isinstance(message, DatagramMessage):
            self._datagrams.message(flow.id, message)

    def _icmp_error(self, flow: Flow | None, error: icmp.IcmpError) -> None:
        self._spool.claim(self._places.get(error.frame, []), _KEPT if flow is None else flow.id)

    def _flow_closed(self, flow: Flow) -> None:
        self._streams.forget(flow.id)
        self._datagrams.forget(flow.id)
        self._kept_flows.extend(bytes(max(flow.id + 1 - len(self._kept_flows), 0)))
        self._kept_flows[flow.id] = flow.condor or self._may_be_condor(flow)

    def _may_be_condor(self, flow: Flow) -> bool:
        """Its headers can matter, though none of it was read as CEDAR."""
        ports = (flow.client[1], flow.server[1])
        if COLLECTOR_PORT in ports or flow.server in self._analyzer.hosts.advertised:
            return True
        if not isinstance(flow, TcpFlow):
            return DNS_PORT in ports
        if flow.server[1] in self._announced:
            return True
        unread = flow.cedar is None or (self._capture.info.clipped > 0 and not flow.cedar.foreign)
        return unread and min(ports) >= _FIRST_UNPRIVILEGED_PORT


def _is_cedar(datagram: bytes, size: int) -> bool:
    packet = Packet(0, 0, UDP, "", "")
    packet.destination_port = int.from_bytes(datagram[2:4])
    packet.length, packet.payload = size - 8, datagram[8:]
    return looks_like_cedar(packet)
