"""A job's files on their way in or out. The client is the starter, whichever way they go."""

from __future__ import annotations

import re
from typing import Final

from dissectors.cedar.commands import NUMBERS, release
from dissectors.cedar.layout import layout
from dissectors.cedar.message import NOBODY, PEER, SENDER, Message
from dissectors.cedar.session import Session
from dissectors.cedar.values import INTEGER_SIZE
from dissectors.conversations.base import (
    Conversation,
    Unidentified,
    ad_follows,
    conceal,
    is_hole,
    lone_integer,
)

INPUT: Final = NUMBERS["FILETRANS_UPLOAD"]
OUTPUT: Final = NUMBERS["FILETRANS_DOWNLOAD"]

_FINISHED: Final = 0
_FILE: Final = 1  # 2 and 3 also switch encryption on and off
_URL: Final = 5
_DIRECTORY: Final = 6
_OTHER: Final = 999
_WITH_MODE: Final = (_FILE, 2, 3, _DIRECTORY)
_KINDS: Final = (_FINISHED, _FILE, 2, 3, 4, _URL, _DIRECTORY, _OTHER)
_EMPTY_FILE: Final = 666
_USUAL_ALIVE_INTERVAL: Final = 300
_FOR_ALL_FILES: Final = 2
_FIRST_WITH_GO_AHEAD: Final = (7, 0)

# What the side that sends the files says next.
_KEY: Final = 0
_HEADER: Final = 1
_KIND: Final = 2
_NAME: Final = 3
_DETAILS: Final = 4  # go-aheads, then a mode, a URL or an ad
_SIZE: Final = 5
_CONTENTS: Final = 6
_REPORT: Final = 7
_LOST: Final = 8

_KEY_FIELDS: Final = layout("transfer_key:secret")
_HEADER_FIELDS: Final = layout("final:int ad:ad?")
_KIND_FIELDS: Final = layout("kind:int")
_NAME_FIELDS: Final = layout("name:str mode:int?")
_INTERVAL_FIELDS: Final = layout("alive_interval:int")
_MODE_FIELDS: Final = layout("mode:int")
_SIZE_FIELDS: Final = layout("size:int chunk_size:int?")
_URL_FIELDS: Final = layout("url:secret")  # a signed URL is a credential
_RESULT_FIELDS: Final = layout("result:int")
_AD: Final = layout("ad:ad")
_OPAQUE: Final = layout("length:opaque")
_ONE_STRING: Final = re.compile(rb"(?:\0{6}..)?[^\0-\x1f]+\0(\0{6}..)?", re.DOTALL)


class FileTransfer(Conversation):
    """Each message must have the shape that its place calls for, or the place is given up."""

    def __init__(self, command: int | None, session: Session, client_sends: bool) -> None:
        super().__init__(command, session)
        self.client_speaks_first = True
        self._client_sends = client_sends
        self._state = _LOST if command is None else _KEY
        self._kind = _FILE
        self._left = 0  # of a file that comes in framed chunks
        # Whether the sender asks for a go-ahead before each file; None if that is unknown.
        version = release(session.client_version)
        self._asks: bool | None = None if version is None else version >= _FIRST_WITH_GO_AHEAD
        self._asked = False  # for this file
        self._plug_ins = command is None  # may run for as long as they like
        self._last_number = 0  # that the sender said while the place was lost
        self._previous_size = 0  # of the sender's latest message, if the receiver has not spoken

    def take(self, message: Message) -> None:
        sending = message.from_client == self._client_sends
        if is_hole(message):
            if sending or self._state == _KEY:
                self._lose()
        elif self._state == _KEY and message.from_client:
            message.describe("transfer key", _KEY_FIELDS, SENDER if sending else PEER)
            self._state = _HEADER
        elif not sending:
            self._from_receiver(message)
        elif message.raw:
            message.describe("file contents")
            self._state = _KIND
        elif not self._in_place(message):
            self._lose()
            self._recognise(message)
        self._previous_size = message.plain_size if sending else 0

    def lose_place(self, from_client: bool) -> None:
        if from_client == self._client_sends or self._state == _KEY:
            self._lose()
        self._asks, self._previous_size = self._asks and None, 0

    def _lose(self) -> None:
        self._state, self._asks, self._plug_ins = _LOST, self._asks and None, True

    def _in_place(self, message: Message) -> bool:
        state, number = self._state, lone_integer(message)
        if state <= _HEADER:
            return self._header(message)
        if state == _CONTENTS:
            return self._chunk(message)
        if state == _KIND and number is not None and number in _KINDS:
            self._kind, self._asked = number, False
            self._plug_ins = self._plug_ins or number in (_URL, _OTHER)
            self._state = _REPORT if number == _FINISHED else _NAME
            message.describe("end of files" if number == _FINISHED else "next item", _KIND_FIELDS)
            return True
        if state == _NAME:
            return self._name(message)
        if state == _DETAILS:
            return self._details(message, number)
        if state == _SIZE:
            return self._size(message)
        if state == _REPORT and message.at_ad():
            self._report(message)
            return True
        return False

    def _header(self, message: Message) -> bool:
        if (
            not message.encrypted
            and lone_integer(message) not in (0, 1)
            and not ad_follows(message)
        ):
            return False
        message.describe("transfer header", _HEADER_FIELDS)
        message.answers = not message.from_client and self._state == _HEADER
        self._state = _KIND
        return True

    def _name(self, message: Message) -> bool:
        found = _ONE_STRING.fullmatch(message.payload)
        if found is None:
            if message.payload and not message.damaged and self._kind in (2, _URL):
                conceal(message)  # encryption was switched on for this item
            return False
        message.describe("file name", _NAME_FIELDS)
        self._state = _SIZE if found[1] else _DETAILS
        return True

    def _details(self, message: Message, number: int | None) -> bool:
        asks = number == _USUAL_ALIVE_INTERVAL if self._asks is None else self._asks
        if number is not None and asks and not self._asked:
            self._asked = message.queued = True
            message.describe("go-ahead request", _INTERVAL_FIELDS)
        elif message.at_ad():
            if self._kind == _OTHER and b"SubCommand" in message.payload:
                message.describe("item details", _AD)
                self._state = _KIND
            else:
                self._go_ahead(message)
        elif self._kind == _URL and _ONE_STRING.fullmatch(message.payload):
            message.describe("url", _URL_FIELDS)
            self._state = _KIND
        elif number is not None and self._kind in _WITH_MODE:
            message.describe("directory mode" if self._kind == _DIRECTORY else "file mode")
            message.decoder = _MODE_FIELDS
            self._state = _KIND if self._kind == _DIRECTORY else _SIZE
        else:
            return False
        return True

    def _size(self, message: Message) -> bool:
        payload = message.payload
        chunked = len(payload) == 2 * INTEGER_SIZE and message.decrypted
        size = int.from_bytes(payload[:INTEGER_SIZE], signed=True)
        if message.damaged or size < 0 or not (chunked or len(payload) == INTEGER_SIZE):
            return False
        message.describe("file size", _SIZE_FIELDS)
        self._state, self._left = _CONTENTS, size
        message.raw_follows = 0 if chunked else size
        return True

    def _chunk(self, message: Message) -> bool:
        if self._left == 0 and lone_integer(message) == _EMPTY_FILE:
            message.describe("empty file", _OPAQUE)
        elif 0 < message.plain_size <= self._left:
            message.describe("file contents", _OPAQUE)
            self._left -= message.plain_size
        else:
            return False
        self._state = _CONTENTS if self._left else _KIND
        return True

    def _go_ahead(self, message: Message) -> None:
        message.describe("go-ahead", _AD)
        message.answers = message.queued = True

    def _report(self, message: Message) -> None:
        message.describe("transfer report", _AD, NOBODY if self._plug_ins else PEER)
        message.queued = self._plug_ins
        self._state = _REPORT

    def _recognise(self, message: Message) -> None:
        """Finds the place again. Chunks of a file can look like anything, so names need more."""
        after_number = self._previous_size == INTEGER_SIZE
        if message.at_ad() and b"TransferStats" in message.payload:
            self._report(message)
        elif ad_follows(message) and b"SandboxSize" in message.payload:
            self._header(message)
        elif after_number and self._last_number in _WITH_MODE and message.payload:
            self._kind, self._asked = self._last_number, False
            message.unplaced = not self._name(message) and not message.encrypted
        else:
            message.unplaced = not message.encrypted
        self._last_number = lone_integer(message) or 0

    def _from_receiver(self, message: Message) -> None:
        """It says so little that sizes tell its messages apart, even under encryption."""
        if message.plain_size == INTEGER_SIZE:
            if self._state == _HEADER:
                message.describe("transfer refused", _RESULT_FIELDS)
            else:
                message.describe("go-ahead request", _INTERVAL_FIELDS)
                message.queued = True
        elif message.encrypted:
            if self._previous_size == INTEGER_SIZE:
                self._go_ahead(message)
            elif self._previous_size and message.plain_size:
                message.describe("transfer acknowledgement")
        elif not message.at_ad():
            message.unplaced = True
        elif self._state == _REPORT or b"TransferStats" in message.payload:
            message.describe("transfer acknowledgement", _AD)
            message.answers = self._state == _REPORT
        elif self._state == _KIND and self._kind == _OTHER:
            message.describe("item reply", _AD)
        else:
            self._go_ahead(message)
            ad = message.ad("ad")
            if ad is not None and not ad.partial:
                self._asks = ad.integer("Result") != _FOR_ALL_FILES


def identify(message: Message, previous: Unidentified) -> Conversation | None:
    """Which way the files go cannot be told, so the command stays unknown."""
    payload = message.payload
    named = (
        previous.previous_integer == _FILE
        and previous.previous_side == message.side
        and _ONE_STRING.fullmatch(payload) is not None
    )
    if not named and not (ad_follows(message) and b"SandboxSize" in payload):
        return None
    transfer = FileTransfer(None, previous.session, message.from_client)
    if named:
        transfer._state = _NAME
    return transfer
