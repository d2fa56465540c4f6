"""Updates, invalidations and queries sent to a collector."""

from __future__ import annotations

from typing import Final

from dissectors.cedar.classad import ClassAd
from dissectors.cedar.commands import INVALIDATIONS, NUMBERS, QUERIES, UPDATES, command_name
from dissectors.cedar.layout import layout
from dissectors.cedar.message import NOBODY, PEER, Fields, Message
from dissectors.cedar.session import Session
from dissectors.cedar.values import INTEGER_SIZE, Reader, small_integer
from dissectors.conversations.base import Conversation

_WITH_ACK: Final = NUMBERS["UPDATE_STARTD_AD_WITH_ACK"]
_UPDATE: Final = layout("ad:ad private_ad:ad?")
_QUERY: Final = layout("query:ad")
_ACKNOWLEDGEMENT: Final = layout("ok:int")
_ALSO_RESULTS: Final = (0, 1, 2)
_END_OF_ANSWER: Final = bytes(2 + INTEGER_SIZE)

COMMANDS: Final = UPDATES | INVALIDATIONS | QUERIES


def _answer(reader: Reader, fields: Fields) -> None:
    ads: list[ClassAd] = []
    fields["ads"] = ads
    while reader.integer():
        ads.append(reader.ad())


def describe_request(message: Message, command: int) -> None:
    if command in UPDATES:
        message.describe("update", _UPDATE, PEER if command == _WITH_ACK else NOBODY)
    elif command in INVALIDATIONS:
        message.describe("invalidation", _QUERY)
    else:
        message.describe("query", _QUERY, PEER)


def leading_command(message: Message) -> int | None:
    """The number that opens every message but the first on an update socket."""
    command = small_integer(message.payload, 0)
    if command is None or command not in COMMANDS:
        return None
    reader = message.reader()
    reader.position = INTEGER_SIZE
    return command if message.damaged or reader.at_ad() else None


class Collector(Conversation):
    def __init__(self, command: int, session: Session, joined: bool = False) -> None:
        super().__init__(command, session)
        self.client_speaks_first = True
        self._latest = command
        self._first = not joined

    def take(self, message: Message) -> None:
        if not message.from_client:
            message.answers = self._client_spoke_last
            if self._latest in QUERIES:
                message.describe("answer", _answer)
            else:
                message.describe("acknowledgement", _ACKNOWLEDGEMENT)
        elif message.body or (self._first and not message.inferred):
            describe_request(message, self._latest)
        elif (command := leading_command(message)) is not None:
            self._latest = message.command = command
            message.command_name = command_name(command, self.session.client_version)
            message.body = INTEGER_SIZE
            describe_request(message, command)
        elif message.encrypted and self._latest not in QUERIES:
            message.describe("update")  # or an invalidation, which looks the same
        else:
            message.unplaced = message.inferred and not message.encrypted
        self._first = self._first and not message.from_client
        self._client_spoke_last = message.from_client


def identify(message: Message, session: Session) -> Conversation | None:
    """A small number and an ad open many other messages too, such as an answer to a query."""
    command = leading_command(message)
    if command is None or message.payload.endswith(_END_OF_ANSWER):
        return None
    parts = [message.payload, *(message.pieces or [])]
    if command in _ALSO_RESULTS and not any(b"UpdateSequenceNumber" in part for part in parts):
        return None
    message.from_client = True
    return Collector(command, session, True)
