"""CCB: a daemon's standing registration with a broker, and a client's request to be called."""

from __future__ import annotations

from typing import Final

from dissectors.cedar.ciphers import IV_SIZE, TAG_SIZE
from dissectors.cedar.classad import ClassAd
from dissectors.cedar.commands import CCB_PROXY_CONNECT, CCB_REQUEST, CCB_REVERSE_CONNECT, NUMBERS
from dissectors.cedar.layout import layout
from dissectors.cedar.message import PEER, Message
from dissectors.cedar.session import Session
from dissectors.cedar.sinful import parse_sinful
from dissectors.cedar.values import INTEGER_SIZE
from dissectors.conversations.base import Conversation, enciphered_ad_size, is_hole

REGISTER: Final = NUMBERS["CCB_REGISTER"]
REQUESTS: Final = frozenset({CCB_REQUEST, CCB_PROXY_CONNECT})

_AD: Final = layout("ad:ad")
_REGISTERING: Final = b"Command = 67\0"
_FORWARDED: Final = b"Command = 68\0"
_HEARTBEAT: Final = b"Command = 441\0"
_REQUEST_ID: Final = b'RequestID = "'
# All that a registered daemon sends or gets, but for heartbeats, holds at least these.
SMALLEST_FORWARD: Final = enciphered_ad_size(
    f'ClaimId = "{"0" * 40}"', 'RequestID = "1"', 'MyAddress = "<1.1.1.1:1>"'
)

# Encryption hides what a broker answers, but not its length.
UNREGISTERED: Final = "no daemon is currently registered with that id"
NOT_CONNECTED: Final = "failed to connect"
_SUCCESS: Final = enciphered_ad_size("Result = true", 'ErrorString = ""')
_FAILURE: Final = enciphered_ad_size("Result = false", 'ErrorString = ""')
_REJECTION: Final = len(
    f"CCB server rejecting request for ccbid  because {UNREGISTERED} "
    "(perhaps it recently disconnected)."
)
_MOST_DIGITS: Final = 10  # of that id


class Registration(Conversation):
    """After the first exchange either side may speak at any time, so nothing is paired."""

    def __init__(self, session: Session, registered: bool = False) -> None:
        super().__init__(REGISTER, session)
        self.client_speaks_first = True
        self._asked = registered
        self._answered = registered

    def take(self, message: Message) -> None:
        if is_hole(message):
            return
        if _REQUEST_ID in message.payload:
            self._asked = self._answered = True
        elif _REGISTERING in message.payload:
            self._asked, self._answered = not message.from_client, False
        if message.from_client and not self._asked:
            self._asked = True
            message.describe("registration", _AD, PEER)
        elif not message.from_client and not self._answered:
            self._answered = message.answers = True
            message.describe("registration reply", _AD)
        elif _is_heartbeat(message):
            message.describe("heartbeat", _AD)
        elif message.payload or not message.damaged:
            message.describe("connect result" if message.from_client else "forwarded request", _AD)

    def lose_place(self, from_client: bool) -> None:
        self._asked = True
        self._answered = self._answered or not from_client


class Request(Conversation):
    """A broker that relays follows its answer with the target's hello, and then only copies."""

    def __init__(self, command: int, session: Session) -> None:
        super().__init__(command, session)
        self.client_speaks_first = True
        self._asked = False
        self._answers = 0

    def take(self, message: Message) -> None:
        if is_hole(message):
            return
        if message.from_client:
            if not self._asked:
                message.describe("connect request", _AD)
                message.queued = True  # the broker answers when the target has tried to connect
            self._asked = True
            return
        self._answers += 1
        if self._answers == 1:
            message.describe("connect result", _AD)
            message.answers = True
        elif self._answers == 2 and self.command == CCB_REQUEST:
            describe_hello(message)

    def lose_place(self, from_client: bool) -> None:
        if from_client:
            self._asked = True
        else:
            self._answers += 1


def describe_hello(message: Message) -> None:
    message.body, message.handshake = INTEGER_SIZE, True
    message.command, message.command_name = CCB_REVERSE_CONNECT, "CCB_REVERSE_CONNECT"
    message.describe("CCB_REVERSE_CONNECT", _AD, PEER)


def read_result(message: Message, session: Session) -> tuple[bool | None, str]:
    """Whether a "connect result" reports success, and its error."""
    if not message.encrypted:
        ad = message.ad("ad")
        return (None, "") if ad is None else (ad.flag("Result"), ad.text("ErrorString") or "")
    if message.from_client or message.inferred or not message.plain_size:
        return None, ""
    slack = 0 if session.cipher else IV_SIZE + TAG_SIZE  # what AES adds, if it is in use
    if message.plain_size <= _SUCCESS + slack:
        return True, ""
    length = message.plain_size - _FAILURE
    if 0 < length - _REJECTION <= _MOST_DIGITS + slack:
        return False, f"{UNREGISTERED} (encrypted; known by its length)"
    if length == len(NOT_CONNECTED):
        return False, f"{NOT_CONNECTED} (encrypted; known by its length)"
    return False, "an error, which is encrypted"


def original_requester(ad: ClassAd) -> str | None:
    """The address from which a relaying broker was asked, given as `user at <address>`."""
    text = ad.text("CCBOriginalRequester")
    return None if text is None else text.rpartition(" ")[2]


def dialled_broker(dialled: str, client_address: str | None) -> bool:
    """Up to 25.13 a relay shows only in this: the client is behind CCB, and was not dialled."""
    listener, client = parse_sinful(dialled), parse_sinful(client_address)
    if listener is None or client is None:
        return False
    return "CCBID" in client.parameters and listener.host != client.host


def _is_heartbeat(message: Message) -> bool:
    if message.damaged or message.encrypted:
        return 0 < message.plain_size < SMALLEST_FORWARD
    return _HEARTBEAT in message.payload


def identify(message: Message, session: Session) -> Conversation | None:
    payload = message.payload
    if not message.at_ad():
        return None
    if _REQUEST_ID in payload and (_FORWARDED in payload or b"Result = " in payload):
        message.from_client = _FORWARDED not in payload
    elif _HEARTBEAT not in payload or message.size >= SMALLEST_FORWARD:
        return None
    return Registration(session, True)
