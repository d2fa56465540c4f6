"""The opening of a connection: shared port, CCB's reverse connect and the security handshake."""

from __future__ import annotations

from typing import Final

from dissectors.cedar import session as outcomes
from dissectors.cedar.commands import (
    CCB_REVERSE_CONNECT,
    DC_AUTHENTICATE,
    SHARED_PORT_CONNECT,
)
from dissectors.cedar.handshake_ads import NO_AD, names_of, policy_of, request_of, verdict_of
from dissectors.cedar.layout import layout
from dissectors.cedar.message import NOBODY, PEER, SENDER, Message
from dissectors.cedar.session import Session
from dissectors.cedar.values import INTEGER_SIZE, holds_attributes, small_integer
from dissectors.conversations.ccb import describe_hello, dialled_broker, original_requester

METHODS: Final = {
    2: "CLAIMTOBE", 4: "FS", 8: "FS_REMOTE", 16: "NTSSPI", 32: "GSI", 64: "KERBEROS",
    128: "ANONYMOUS", 256: "SSL", 512: "PASSWORD", 1024: "MUNGE", 2048: "TOKEN", 4096: "SCITOKENS",
}  # fmt: skip
_ANONYMOUS: Final = 128
_FIRST_QUEUE_CALL: Final = 10001
_LAST_QUEUE_CALL: Final = 10099
_USES_TLS: Final = 256 | 4096

_RETURN_CODES: Final = {
    "DENIED": outcomes.DENIED,
    "CMD_NOT_FOUND": outcomes.UNKNOWN_COMMAND,
    "SID_NOT_FOUND": outcomes.SESSION_NOT_FOUND,
}

# What is expected next.
_OPENING: Final = 0
_RESUME_REPLY: Final = 1
_POLICY: Final = 2
_METHOD_OFFER: Final = 3
_METHOD_CHOICE: Final = 4
_METHOD_MESSAGE: Final = 5
_VERDICT: Final = 6
_DONE: Final = 7

_AD: Final = layout("ad:ad")
_SHARED_PORT: Final = layout("target:str client:str deadline:int extra_count:int extra:opaque?")
_OFFER: Final = layout("methods:int")
_CHOICE: Final = layout("method:int")
_CREDENTIALS: Final = layout("length:opaque")


def opens_connection(message: Message) -> bool:
    first = small_integer(message.payload, 0)
    return first in (DC_AUTHENTICATE, SHARED_PORT_CONNECT, CCB_REVERSE_CONNECT)


def is_policy(message: Message) -> bool:
    return b'Enact = "YES"\0' in message.payload and message.at_ad()


class Handshake:
    """Authentication methods are not modelled: their end shows in the messages that follow."""

    __slots__ = (
        "_client_spoke", "_dialled", "_method", "_offer", "_state", "done", "hello_due", "holed",
        "may_sign", "session",
    )  # fmt: skip

    def __init__(self, session: Session) -> None:
        self.session = session
        self.done = False
        self.may_sign = False  # frames may carry a MAC once the keys are agreed
        self.holed = False  # whole messages may be missing, the verdict among them
        self.hello_due = False  # the caller spoke before the CCB_REVERSE_CONNECT came
        self._state = _OPENING
        self._offer = 0
        self._method = 0
        self._client_spoke = False
        self._dialled: str | None = None  # by the target of a CCB request

    @property
    def at_opening(self) -> bool:
        return self._state == _OPENING

    def in_clear(self, message: Message) -> bool:
        """Whether the message comes before any point at which encryption could start."""
        early = self._state <= _POLICY and not (message.from_client or self.holed)
        return early or self._state == _OPENING

    def take(self, message: Message) -> bool:
        """Describes the message if it belongs to the handshake; if not, the handshake is over."""
        state = self._state
        if state == _OPENING and message.from_client:
            taken = self._opening(message)
        elif self.holed and state != _OPENING and not self._is_unmistakable(message):
            taken = self._after_hole(message)
        elif message.from_client:
            taken = self._from_client(message)
        elif state == _POLICY or (state == _OPENING and is_policy(message)):
            taken = self._policy(message)
        elif state == _OPENING:
            taken = False
        elif state in (_RESUME_REPLY, _VERDICT) or _is_verdict(message):
            taken = self._verdict(message)
        else:
            taken = self._from_server(message)
        message.handshake = taken
        self.done = not taken or self._state == _DONE
        return taken

    def turn_round(self) -> None:
        """The end that dialled is the server, so what it told a shared port no longer counts."""
        session = self.session
        session.reversed = True
        session.shared_port_id = session.client_name = session.client_daemon = None

    def take_hello(self, message: Message) -> bool:
        """Describes the message if it is a CCB_REVERSE_CONNECT."""
        self.hello_due = False
        if small_integer(message.payload, 0) != CCB_REVERSE_CONNECT:
            return False
        describe_hello(message)
        ad = message.ad("ad") or NO_AD
        self._dialled = ad.text("MyAddress")
        caller = original_requester(ad)
        if caller is not None:
            self.session.relayed = True
            self.session.client_address = self.session.client_address or caller
        return True

    def _is_unmistakable(self, message: Message) -> bool:
        return is_policy(message) or (message.encrypted and self._state != _RESUME_REPLY)

    def _after_hole(self, message: Message) -> bool:
        """Only the verdict, or the first sign of the command itself, restores the place."""
        payload = message.payload
        if not message.from_client and (b"ReturnCode = " in payload or b"ValidCommands" in payload):
            self.holed = False
            return self._verdict(message)
        number = small_integer(payload, 0)
        begun = (
            message.decrypted
            or message.encrypted
            or holds_attributes(payload)
            or payload.startswith(b"<")
            or (
                number is not None
                and (number < -1 or _FIRST_QUEUE_CALL <= number <= _LAST_QUEUE_CALL)
            )
            or (self._state == _RESUME_REPLY and len(payload) > 0)
        )
        message.unplaced = not begun
        return not begun

    def _opening(self, message: Message) -> bool:
        session = self.session
        number = small_integer(message.payload, 0)
        if number is None or number < 0 or message.at_ad():
            return False
        message.body = INTEGER_SIZE
        if number == SHARED_PORT_CONNECT:
            message.describe("SHARED_PORT_CONNECT", _SHARED_PORT, SENDER)
            session.shared_port_id, session.client_name, session.client_daemon = names_of(message)
        elif number == CCB_REVERSE_CONNECT:
            self.turn_round()
            return self.take_hello(message)
        elif number == DC_AUTHENTICATE:
            self._request(message)
            return True
        else:
            session.command, session.encrypted = number, False
            session.outcome = outcomes.NOT_NEGOTIATED
            return False
        message.command, message.command_name = number, message.name
        return True

    def _request(self, message: Message) -> None:
        session = self.session
        message.describe("DC_AUTHENTICATE", _AD, PEER)
        request = request_of(message)
        session.take(request)
        if self._dialled is not None and dialled_broker(self._dialled, session.client_address):
            session.relayed = True
        if session.resumed:
            session.outcome, session.outcome_frame = outcomes.RESUMED, message.frame
            session.encrypted = True if session.cipher == "AES" else None
            self.may_sign = session.cipher != "AES" and (request.partial or bool(session.cipher))
            self._state = _RESUME_REPLY if request.is_answered else _DONE
        else:
            self._state = _POLICY if request.is_answered else _DONE
        if self._state == _DONE:
            message.turn = NOBODY

    def _policy(self, message: Message) -> bool:
        message.describe("security policy", _AD)
        policy = policy_of(message)
        if policy.is_verdict:
            return self._verdict(message)  # the request was cut before it said UseSession
        session = self.session
        session.server_version, session.methods_accepted = policy.version, policy.methods
        session.cipher, self.may_sign = policy.cipher, policy.may_sign
        authenticates = policy.authenticates
        self._state = _VERDICT if authenticates is False else _METHOD_OFFER
        if authenticates is not None:
            message.turn = PEER if authenticates else SENDER
        return True

    def _from_client(self, message: Message) -> bool:
        state = self._state
        if state in (_RESUME_REPLY, _VERDICT) or _is_verdict(message):
            return False  # the command has begun, so the capture missed the server's last words
        number = _lone_integer(message)
        # A retry offers the methods that are left. A method's own first message can look the same.
        retry = (self._client_spoke or self._method == _ANONYMOUS) and (
            number is not None and (number & ~(self._offer & ~self._method)) == 0
        )
        if number is not None and (state < _METHOD_MESSAGE or retry):
            message.describe("methods offered", _OFFER, PEER)
            self._offer, self._state = number, _METHOD_CHOICE
        else:
            message.describe("authentication", _CREDENTIALS, PEER)
            self._client_spoke = True
        return True

    def _from_server(self, message: Message) -> bool:
        number = _lone_integer(message)
        if self._state == _METHOD_MESSAGE or number is None:
            succeeded = number == 0 and not self._method & _USES_TLS
            message.describe("authentication", _CREDENTIALS, SENDER if succeeded else NOBODY)
            self._state = _METHOD_MESSAGE
            return True
        message.describe("method chosen", _CHOICE)
        session = self.session
        self._method, self._client_spoke, self._state = number, False, _METHOD_MESSAGE
        if number == 0:
            session.outcome, session.outcome_frame = outcomes.AUTHENTICATION_FAILED, message.frame
        elif len(session.methods_tried) < len(METHODS):
            session.methods_tried = (*session.methods_tried, METHODS.get(number, str(number)))
        return True

    def _verdict(self, message: Message) -> bool:
        session, verdict = self.session, verdict_of(message)
        resumed = (
            self._state in (_RESUME_REPLY, _POLICY) and b"ValidCommands" not in message.payload
        )
        self._state = _DONE
        message.describe("session resumed" if resumed else "security verdict", _AD)
        refusal = _RETURN_CODES.get(verdict.code)
        session.outcome_frame = message.frame
        if resumed:
            session.server_version = verdict.version
            session.outcome = refusal or outcomes.RESUMED
            return True
        session.id, session.user = verdict.session_id, verdict.user
        if self._method and session.methods_tried:
            session.method = session.methods_tried[-1]
        if message.encrypted:
            session.outcome = outcomes.VERDICT_ENCRYPTED
        else:
            session.outcome = refusal or (None if verdict.partial else outcomes.AUTHORIZED)
        if message.payload or message.encrypted:
            session.encrypted = message.encrypted or message.decrypted
        return True


def _lone_integer(message: Message) -> int | None:
    return small_integer(message.payload, 0) if message.size == INTEGER_SIZE else None


def _is_verdict(message: Message) -> bool:
    """No method's message is enciphered or holds an ad."""
    return message.encrypted or message.decrypted or holds_attributes(message.payload)
