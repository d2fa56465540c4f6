"""Both directions of one TCP connection, decoded as CEDAR if that is what they carry."""

from __future__ import annotations

from typing import Final

from dissectors import limits
from dissectors.cedar import session as outcomes
from dissectors.cedar.ciphers import IV_SIZE, TAG_SIZE, CfbKey, GcmConnection
from dissectors.cedar.commands import CCB_REVERSE_CONNECT, SHARED_PORT_CONNECT
from dissectors.cedar.context import Context
from dissectors.cedar.framing import Framer
from dissectors.cedar.handshake import Handshake, is_policy, opens_connection
from dissectors.cedar.message import NOBODY, PEER, SENDER, Message
from dissectors.cedar.session import Session
from dissectors.cedar.values import INTEGER_SIZE, holds_attributes, small_integer, starts_clear
from dissectors.conversations import ccb, registry
from dissectors.conversations.base import Conversation, Unidentified

# In mid-stream on an unknown port, this many framed messages stand in for a readable one.
_CONVINCING_MESSAGES: Final = 4
_BYTES_BEFORE_GIVING_UP: Final = 4 * limits.MIB
# What a retired connection has, and never feeds.
_SPENT: Final = Framer(0, Context(limits.Overruns()), True)
_OVER: Final = Handshake(Session())
_SILENT: Final = Unidentified(Session())


class CedarConnection:
    """Finished messages gather in `messages`, once `recognised`; the caller takes them out."""

    __slots__ = (
        "_brokered", "_bytes", "_context", "_expected", "_framers", "_from_start", "_gcm",
        "_handshake", "_holes", "_key", "_sent_iv", "_whole_messages", "client_side",
        "conversation", "foreign", "messages", "recognised", "session",
    )  # fmt: skip

    def __init__(
        self, context: Context, from_start: bool, client_side: int, expected: bool
    ) -> None:
        """`client_side` is a guess until a message shows it; `expected` is for HTCondor's port."""
        self._context = context
        self._from_start = from_start
        self._expected = expected
        self._framers = (Framer(0, context, from_start), Framer(1, context, from_start))
        self._gcm = None if context.keyring is None else GcmConnection(context.keyring)
        self._key: CfbKey | None = None
        self._bytes = 0
        self._whole_messages = 0
        self._holes = 0  # a bit for each side
        self._sent_iv = 0  # a bit for each side
        self._brokered = False  # the command asks a broker, which may go on to relay another
        self.session = Session()
        self._handshake = Handshake(self.session)
        self.conversation: Conversation = Unidentified(self.session)
        self.client_side = client_side
        self.recognised = False
        self.foreign = False  # certainly not CEDAR, so nothing more need be fed
        self.messages: list[Message] = []

    @property
    def searching(self) -> bool:
        return self._framers[0].searching or self._framers[1].searching

    def unfinished(self, side: int) -> Message | None:
        return self._framer(side).unfinished

    def data(self, side: int, payload: bytes, time: int, frame: int) -> None:
        peer = self._framer(1 - side)
        if peer.searching:
            self._settle(peer)
            peer.end_turn()
            self._drain(peer)
        framer = self._framer(side)
        framer.push(payload, time, frame)
        self._drain(framer)
        if not self.recognised:
            self._bytes += len(payload)
            self._doubt(framer.unfinished)

    def gap(self, side: int, size: int, time: int, frame: int) -> None:
        """Bytes that will never be seen, with the packet at which that came to be known."""
        self.settle()
        framer = self._framer(side)
        framer.push(b"", time, frame)
        framer.gap(size)
        self._drain(framer)
        if framer.searching:
            self._handshake.holed = not self._handshake.done
            self._holes |= 1 << side
            self.conversation.lose_place(side == self.client_side)

    def settle(self) -> None:
        """Both ends have paused, which is evidence of where a message ends."""
        self._settle(self._framers[0])
        self._settle(self._framers[1])

    def finish(self) -> None:
        if self._framers[0] is _SPENT:
            return
        self.settle()
        for side in range(2):
            self._framer(side).finish()
            self._drain(self._framer(side))

    def retire(self) -> None:
        """No more bytes will come. Decoders are freed far quicker now than when long unused."""
        if self._framers[0].is_idle and self._framers[1].is_idle:
            self._framers, self._handshake = (_SPENT, _SPENT), _OVER
            self.conversation = _SILENT

    def _framer(self, side: int) -> Framer:
        return self._framers[1] if side else self._framers[0]

    def _settle(self, framer: Framer) -> None:
        framer.settle()
        self._drain(framer)

    def _drain(self, framer: Framer) -> None:
        while (message := framer.next()) is not None:
            if not self.recognised:
                self._weigh(message)
            self._decode(message)
            if message.raw_follows > 0:
                framer.expect_raw(message.raw_follows)
            if self.recognised or len(self.messages) < _CONVINCING_MESSAGES:
                self.messages.append(message)

    def _doubt(self, unfinished: Message | None) -> None:
        if unfinished is not None and unfinished.misframed and unfinished.offset == 0:
            self.foreign = self._from_start and not self._whole_messages
        elif self._bytes > _BYTES_BEFORE_GIVING_UP and not self._expected:
            self.foreign = True

    def _weigh(self, message: Message) -> None:
        """Decides whether the message is evidence enough of CEDAR."""
        if self._from_start and message.offset == 0 and len(message.payload) >= INTEGER_SIZE:
            self.recognised = small_integer(message.payload, 0) is not None
            self.foreign = not self.recognised
        elif not message.raw and message.frames:
            self._whole_messages += 1
            self.recognised = (
                self._expected
                or self._whole_messages >= _CONVINCING_MESSAGES
                or opens_connection(message)
                or any(
                    holds_attributes(part) for part in [message.payload, *(message.pieces or [])]
                )
            )

    def _decode(self, message: Message) -> None:
        if self._brokered and message.side == self.client_side and opens_connection(message):
            self._start_relayed()
        session, handshake = self.session, self._handshake
        if message.oversized and self.recognised and not session.encrypted:
            self._context.overruns.count("frame size")
        if not self._from_start and session.command is None and not handshake.done:
            self._join(message)
        if message.side != self.client_side and self._is_reversed_opening(message):
            return
        message.from_client = message.side == self.client_side
        if handshake.done or not handshake.in_clear(message):
            self._decipher(message)
        self._measure(message)
        if handshake.done or not self._shake_hands(message):
            if not self.conversation.identified and message.payload:
                self._identify(message)
            self.conversation.take(message)
            if self._brokered and handshake.may_sign and message.from_client:
                self._framer(message.side).doubt_mac()
        if message.command is None:
            message.command, message.command_name = session.command, session.command_name

    def _start_relayed(self) -> None:
        """The broker has joined the socket to the target's, and the client opens it afresh."""
        if self._handshake.may_sign:
            self._framer(1 - self.client_side).doubt_mac()
        keyring = self._context.keyring
        self._gcm = None if keyring is None else GcmConnection(keyring)
        self._brokered, self._key, self._holes, self._sent_iv = False, None, 0, 0
        self.session = Session()
        self.session.relayed = True
        self._handshake = Handshake(self.session)
        self.conversation = Unidentified(self.session)

    def _is_reversed_opening(self, message: Message) -> bool:
        """A caller may speak before the target's hello arrives. True once that has been taken."""
        handshake = self._handshake
        if handshake.hello_due:
            message.from_client = False
            taken = handshake.take_hello(message)
            message.turn = NOBODY
            return taken
        if handshake.at_opening and not self.session.reversed and opens_connection(message):
            self.client_side = message.side
            handshake.turn_round()
            handshake.hello_due = True
        return False

    def _measure(self, message: Message) -> None:
        size = message.size
        if (message.encrypted or message.decrypted) and self.session.cipher == "AES":
            size -= TAG_SIZE * message.frames
            if not self._sent_iv >> message.side & 1:
                self._sent_iv |= 1 << message.side
                size -= IV_SIZE
        message.plain_size = 0 if message.damaged else max(size, 0)

    def _join(self, message: Message) -> None:
        """A capture that starts in mid-stream may still hold part of the handshake."""
        if opens_connection(message):
            self.client_side = message.side
        elif is_policy(message):
            self.client_side = 1 - message.side
        else:
            self._handshake.done = self._handshake.at_opening
            return
        self._from_start = True
        peer = self._framer(1 - message.side)
        if peer.unfinished is None:
            peer.start_here()

    def _identify(self, message: Message) -> None:
        found = registry.identify(message, self.conversation)
        if found is not None:
            self.conversation = found
            self.session.command = found.command
            self.client_side = message.side if message.from_client else 1 - message.side

    def _shake_hands(self, message: Message) -> bool:
        session, handshake = self.session, self._handshake
        taken = handshake.take(message)
        command = message.command or 0
        handed_over = command == SHARED_PORT_CONNECT and session.shared_port_id != "self"
        if command == CCB_REVERSE_CONNECT:
            self.client_side = 1 - message.side
        elif self._gcm and taken and not (handed_over or message.encrypted or message.decrypted):
            self._gcm.saw_clear(message.side, message.payload, message.frame_sizes)
        if handshake.may_sign and taken:
            server = self._framer(1 - self.client_side)
            if not message.from_client or (handshake.done and server.unfinished is None):
                server.mac_in_doubt = True
            if handshake.done:
                self._framer(self.client_side).mac_in_doubt = True
        if handshake.done:
            self._begin_command(message)
        return taken

    def _begin_command(self, message: Message) -> None:
        session = self.session
        self._brokered = session.command in ccb.REQUESTS
        if session.encrypted and session.cipher == "AES" and not (self._gcm or self._brokered):
            self._framers[0].keep_payload = self._framers[1].keep_payload = False
        if session.command is None:
            return
        self.conversation = registry.start(session.command, session)
        for side in range(2):
            if self._handshake.holed and self._holes >> side & 1:
                self.conversation.lose_place(side == self.client_side)
        refused = session.outcome in outcomes.REFUSALS
        if message.handshake and self.conversation.client_speaks_first and not refused:
            message.turn = SENDER if message.from_client else PEER

    def _decipher(self, message: Message) -> None:
        """Nothing on the wire marks ciphertext, so unless the handshake said, content decides."""
        session, payload = self.session, message.payload
        encrypted = session.encrypted if self._handshake.done else None
        if encrypted is False:
            return
        # A clear session may open with an enciphered secret, so one such message proves nothing.
        if encrypted is None or session.cipher != "AES":
            if len(payload) < INTEGER_SIZE:
                message.encrypted = bool(encrypted) and not payload
                return
            clear = starts_clear(payload) or holds_attributes(payload)
            if self._handshake.done:
                session.encrypted = not clear
            if clear:
                return
        plain = None if self._context.keyring is None or message.raw else self._open(message)
        message.payload, message.pieces = plain or b"", None
        message.decrypted = plain is not None
        message.encrypted = plain is None

    def _open(self, message: Message) -> bytes | None:
        keyring, gcm, session = self._context.keyring, self._gcm, self.session
        if keyring is None or gcm is None:
            return None
        if session.cipher != "AES":
            key = keyring.cfb_key(message.payload)
            self._key = key or self._key
            if key is None and message.size == INTEGER_SIZE:
                key = self._key  # a large file's size is the one number too big to name its key
            return None if key is None else key.decrypt(message.payload)
        if message.damaged:
            gcm.saw_hole(message.side, message.payload, message.wire_size)
            return None
        return gcm.open(message.side, message.payload, message.frame_sizes, session.id)
