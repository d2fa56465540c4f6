"""CCB: a daemon's standing registration with a broker, and a client's request to be called."""

from __future__ import annotations

from typing import Final

from dissectors.cedar.commands import NUMBERS
from dissectors.cedar.layout import layout
from dissectors.cedar.message import PEER, Message
from dissectors.cedar.session import Session
from dissectors.conversations.base import Conversation, is_hole

REGISTER: Final = NUMBERS["CCB_REGISTER"]
REQUEST: Final = NUMBERS["CCB_REQUEST"]

_AD: Final = layout("ad:ad")
_REGISTERING: Final = b"Command = 67\0"
_FORWARDED: Final = b"Command = 68\0"
_HEARTBEAT: Final = b"Command = 441\0"
_REQUEST_ID: Final = b'RequestID = "'
_LARGEST_HEARTBEAT: Final = 64  # the other messages hold an address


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
        elif message.size and not message.damaged and message.plain_size <= _LARGEST_HEARTBEAT:
            message.describe("heartbeat", _AD)
        elif message.payload or not message.damaged:
            message.describe("connect result" if message.from_client else "forwarded request", _AD)

    def lose_place(self, from_client: bool) -> None:
        self._asked = True
        self._answered = self._answered or not from_client


class Request(Conversation):
    def __init__(self, session: Session) -> None:
        super().__init__(REQUEST, session)
        self.client_speaks_first = True

    def take(self, message: Message) -> None:
        if not is_hole(message):
            message.describe("connect request" if message.from_client else "connect result", _AD)
            # The broker answers only when the target has tried to connect.
            message.queued = message.from_client
            message.answers = not message.from_client


def identify(message: Message, session: Session) -> Conversation | None:
    payload = message.payload
    if not message.reader().at_ad():
        return None
    if _REQUEST_ID in payload and (_FORWARDED in payload or b"Result = " in payload):
        message.from_client = _FORWARDED not in payload
    elif _HEARTBEAT not in payload or message.size > _LARGEST_HEARTBEAT:
        return None
    return Registration(session, True)
