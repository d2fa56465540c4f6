from dissectors.limits import Overruns
from dissectors.network.decoder import PacketDecoder

A4, B4 = ("10.0.0.1", 40000), ("10.0.0.2", 9618)
A6, B6 = ("fd00::1", 40000), ("fd00::2", 9618)


def decode(records, link_type=1, overruns=None):
    """The packets of some records, each decoded from the middle of a larger buffer."""
    decoder = PacketDecoder(overruns or Overruns())
    packets = [
        decoder.decode(link_type, b"abc" + data + b"xyz", 3, 3 + len(data), wire, time, frame)
        for frame, (time, data, wire) in enumerate(records, 1)
    ]
    return [packet for packet in packets if packet]
