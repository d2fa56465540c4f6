"""CEDAR on UDP: short messages, and long ones put together from their fragments."""

from __future__ import annotations

import re
from typing import Final

from dissectors.cedar.classad import to_text
from dissectors.cedar.commands import COLLECTOR_PORT, DC_AUTHENTICATE, NAMES, command_name
from dissectors.cedar.context import Context
from dissectors.cedar.message import Message
from dissectors.cedar.session import Session
from dissectors.cedar.terms import Request
from dissectors.cedar.values import INTEGER_SIZE, Malformed, holds_attributes, small_integer
from dissectors.conversations import registry
from dissectors.packet import SECOND, Packet

MAGIC: Final = b"MaGic6.0"
FRAGMENT_HEADER: Final = 25
SECURITY_MAGIC: Final = b"CRAP"
SECURITY_HEADER: Final = 10
HAS_MAC: Final = 1
IS_ENCRYPTED: Final = 2
MAC_SIZE: Final = 16
STALE_AFTER: Final = 10 * SECOND  # as at the receiver, counted from the latest fragment

_NUMBERS: Final = 0x10000
_REMEMBERED_NUMBERS: Final = 1024
_WINDOW: Final = (1 << _REMEMBERED_NUMBERS) - 1
_COST_OF_A_FRAGMENT: Final = 400
_PROCESS: Final = re.compile(rb"ServerCommandSock = \"([^\"\0]{1,400})\"")


def is_fragment(payload: bytes) -> bool:
    return len(payload) >= FRAGMENT_HEADER and payload.startswith(MAGIC)


def process_id(fragment: bytes) -> bytes:
    """The three id fields that stay the same for the life of the sending process."""
    return fragment[13:23]


def message_number(fragment: bytes) -> int:
    return fragment[23] << 8 | fragment[24]


def looks_like_cedar(packet: Packet) -> bool:
    return is_fragment(packet.payload) or is_short_message(packet)


def is_short_message(packet: Packet) -> bool:
    payload = packet.payload
    if payload.startswith(SECURITY_MAGIC):
        return len(payload) > SECURITY_HEADER and payload[4] == 0 and 0 < payload[5] <= 3
    command = small_integer(payload, 0)
    if command is None or command not in NAMES:
        return False
    # Plenty of protocols start with zeros, so a low number needs more evidence.
    return (
        command > 60000
        or (command > 400 and (packet.length == INTEGER_SIZE or payload[8:9] == b"<"))
        or holds_attributes(payload)
        or (packet.destination_port == COLLECTOR_PORT and any(payload[:16]))
    )


def sender_address(payload: bytes) -> str | None:
    """The sending daemon's own address, from the start of a message, encrypted or not."""
    if payload.startswith(SECURITY_MAGIC):
        return _security_header(payload)[1].partition(",")[2] or None
    found = _PROCESS.search(payload, 0, 1000)
    return to_text(found[1]) if found else None


def _security_header(payload: bytes) -> tuple[int, str]:
    """Its size, and the key id if what follows is encrypted."""
    if len(payload) < SECURITY_HEADER:
        return len(payload), ""
    start = SECURITY_HEADER
    if payload[5] & HAS_MAC:
        start += (payload[6] << 8 | payload[7]) + MAC_SIZE
    if not payload[5] & IS_ENCRYPTED:
        return start, ""
    end = start + (payload[8] << 8 | payload[9])
    return end, to_text(payload[start:end])


class DatagramMessage(Message):
    __slots__ = (
        "advance", "fragments", "held", "highest_index", "idle_before", "jumps", "last_index",
        "number", "overtaken", "parts", "source_port",
    )  # fmt: skip

    def __init__(self, context: Context, packet: Packet) -> None:
        super().__init__(context, 0, packet.time, packet.frame, 0)
        self.source_port = packet.source_port
        self.number: int | None = None  # msgNo; short messages carry none
        self.advance = 0  # over the highest number before it; 0 if it is the first, or late
        self.jumps = 0  # how often its stream had passed over a number when it began
        self.idle_before: int | None = None
        self.overtaken = False  # its process had begun a later message before it ended
        self.fragments = 0  # that arrived
        self.highest_index = -1
        self.last_index = -1  # of the fragment marked last, if that arrived
        self.parts: dict[int, bytes] = {}
        self.held = 0

    @property
    def complete(self) -> bool:
        """Every datagram arrived, even if the snap length cut them."""
        return self.fragments == self.last_index + 1

    @property
    def length(self) -> int:
        """In datagrams. Without the last one, the least that it can have been."""
        return self.last_index + 1 if self.last_index >= 0 else self.highest_index + 2

    @property
    def missing(self) -> list[int]:
        return [] if self.complete else [n for n in range(self.length) if n not in self.parts]


class _Opening:
    """All that precedes a message's fields. A sender repeats it but for the nonce."""

    __slots__ = ("_after_nonce", "_before_nonce", "command", "size")

    def __init__(self, data: bytes, command: int) -> None:
        self._before_nonce, _, rest = data.partition(b"\0Nonce = ")
        self._after_nonce = rest[rest.find(b"\0") :]
        self.size = len(data)
        self.command = command

    def starts(self, payload: bytes) -> bool:
        return (
            payload.startswith(self._before_nonce)
            and payload[self.size - len(self._after_nonce) : self.size] == self._after_nonce
        )


class DatagramStream:
    """The messages of one process to one destination."""

    __slots__ = (
        "_context", "_finished", "_highest", "_jumps", "_key_id", "_last_time",
        "_opening", "pending", "repeats", "session",
    )  # fmt: skip

    def __init__(self, context: Context) -> None:
        self._context = context
        self._highest = -1
        self._finished = 0  # bit n: the message numbered n below the highest is over
        self._jumps = 0
        self._last_time = 0
        self._key_id = ""
        self._opening: _Opening | None = None
        self.pending: dict[int, DatagramMessage] = {}
        self.repeats = 0  # fragments that the network delivered again
        self.session = Session()

    def short(self, packet: Packet) -> DatagramMessage:
        message = DatagramMessage(self._context, packet)
        message.size = message.wire_size = packet.length
        message.fragments, message.last_index = 1, 0
        message.payload = packet.payload
        message.damaged = len(packet.payload) < packet.length
        self._decode(message)
        return message

    def fragment(self, packet: Packet) -> DatagramMessage | None:
        """The message, if this fragment completes it."""
        payload = packet.payload
        number, index = message_number(payload), payload[9] << 8 | payload[10]
        message = self.pending.get(number)
        if message is None:
            message = self._begin(number, packet)
        self._last_time = packet.time
        if message is None or index in message.parts or 0 <= message.last_index < index:
            self.repeats += 1
            return None
        if payload[8] and index > message.highest_index:
            message.last_index = index
        message.parts[index] = payload[FRAGMENT_HEADER:]
        message.fragments += 1
        message.highest_index = max(message.highest_index, index)
        message.size += packet.length - FRAGMENT_HEADER
        message.wire_size += packet.length
        message.last_time, message.last_frame = packet.time, packet.frame
        message.damaged = message.damaged or len(payload) < packet.length
        message.held += len(payload) + _COST_OF_A_FRAGMENT
        self._context.datagram_bytes += len(payload) + _COST_OF_A_FRAGMENT
        return self._end(number, message) if message.complete else None

    def expire(self, before: int) -> list[DatagramMessage]:
        """Ends the messages whose latest fragment came before that time."""
        stale = [(n, message) for n, message in self.pending.items() if message.last_time < before]
        return [self._end(number, message) for number, message in stale]

    def lighten(self) -> int:
        """Keeps of unfinished messages their start, and which fragments came. Says how many."""
        changed = 0
        for message in self.pending.values():
            heavy = [index for index, part in message.parts.items() if index and part]
            for index in heavy:
                message.held -= len(message.parts[index])
                self._context.datagram_bytes -= len(message.parts[index])
                message.parts[index], message.damaged = b"", True
            changed += len(heavy) > 0
        return changed

    def _begin(self, number: int, packet: Packet) -> DatagramMessage | None:
        behind = (self._highest - number) % _NUMBERS
        late = self._highest >= 0 and behind < _REMEMBERED_NUMBERS
        if (
            late
            and self._finished >> behind & 1
            and packet.time - self._last_time < 6 * STALE_AFTER
        ):
            return None
        message = self.pending[number] = DatagramMessage(self._context, packet)
        if self._highest >= 0:
            message.idle_before = packet.time - self._last_time
            message.advance = 0 if late else _NUMBERS - behind
        if not late:
            self._highest = number
            shifted = self._finished << min(message.advance, _REMEMBERED_NUMBERS)
            self._finished = shifted & _WINDOW
            self._jumps += message.advance > 1
        message.number, message.jumps = number, self._jumps
        return message

    def _end(self, number: int, message: DatagramMessage) -> DatagramMessage:
        del self.pending[number]
        self._context.datagram_bytes -= message.held
        behind = (self._highest - number) % _NUMBERS
        message.overtaken = behind > 0
        if behind < _REMEMBERED_NUMBERS:
            self._finished |= 1 << behind
        parts = message.parts
        if message.complete and not message.damaged:
            message.payload = b"".join([parts[index] for index in range(message.fragments)])
        else:
            runs = _runs(parts, message.damaged)
            message.payload, message.pieces, message.damaged = runs[0], runs[1:], True
        self._decode(message)
        return message

    def _decode(self, message: DatagramMessage) -> None:
        session = self.session
        if self._opening is not None and self._opening.starts(message.payload):
            self._describe(message, self._opening.command, self._opening.size)
            return
        self._opening = None
        if message.payload.startswith(SECURITY_MAGIC):
            self._decipher(message)
        elif message.payload:
            session.encrypted = False
        else:
            message.encrypted = bool(session.encrypted)
        command = small_integer(message.payload, message.body)
        if command is None:
            return
        message.body += INTEGER_SIZE
        if command == DC_AUTHENTICATE:
            command = self._resume(message)
        if command is not None:
            if not message.decrypted and not message.damaged:
                self._opening = _Opening(message.payload[: message.body], command)
            self._describe(message, command, message.body)

    def _describe(self, message: DatagramMessage, command: int, body: int) -> None:
        message.body = body
        self.session.command = message.command = command
        message.command_name = command_name(command, self.session.client_version)
        registry.describe_datagram(message, command, self.session)

    def _resume(self, message: DatagramMessage) -> int | None:
        reader = message.reader()
        try:
            ad = reader.ad()
        except Malformed:
            return None
        message.body = reader.position
        session = self.session
        if not ad.partial and (session.client_version is None or ad.text("Sid") != session.id):
            session.take(Request(ad))
        return ad.integer("Command")

    def _decipher(self, message: DatagramMessage) -> None:
        session, keyring = self.session, self._context.keyring
        message.body, key_id = _security_header(message.payload)
        session.encrypted = bool(key_id)
        if not key_id:
            return
        if key_id != self._key_id and message.body <= len(message.payload):
            self._key_id = key_id
            session.id, _, address = key_id.partition(",")
            session.client_address, session.resumed = address or None, True
        ciphertext, message.pieces = message.payload[message.body :], None
        key = None if keyring is None else keyring.cfb_key(ciphertext)
        message.payload, message.body = b"" if key is None else key.decrypt(ciphertext), 0
        message.encrypted, message.decrypted = key is None, key is not None


def _runs(parts: dict[int, bytes], clipped: bool) -> list[bytes]:
    """Unbroken stretches of a message. The first is its start, and empty if that is missing."""
    runs: list[list[bytes]] = [[]]
    for index in sorted(parts):
        if index > 0 and (clipped or index - 1 not in parts):
            runs.append([])
        runs[-1].append(parts[index])
    return [b"".join(run) for run in runs]
