"""The negotiator's rounds with a schedd, on a socket that both keep between them."""

from __future__ import annotations

from typing import Final

from dissectors.cedar.commands import NUMBERS
from dissectors.cedar.layout import layout
from dissectors.cedar.message import NOBODY, PEER, SENDER, Decoder, Message
from dissectors.cedar.session import Session
from dissectors.cedar.values import INTEGER_SIZE, small_integer, starts_clear
from dissectors.conversations.base import Conversation, ad_follows, is_hole, leading_integer

_NEGOTIATE: Final = NUMBERS["NEGOTIATE"]
COMMANDS: Final = frozenset({_NEGOTIATE, NUMBERS["NEGOTIATE_WITH_SIGATTRS"]})

_SEND_JOB_INFO: Final = 417
_NO_MORE_JOBS: Final = 418
_JOB_INFO: Final = 419
_SEND_LIST: Final = 518

_OPENING: Final = layout("ad:ad")
_OLD_OPENING: Final = layout("owner:str attributes:str?")
_REQUEST: Final = layout("request:ad")
_FROM_NEGOTIATOR: Final[dict[int, tuple[str, Decoder | None]]] = {
    407: ("PERMISSION", layout("claim_id:secret")),
    _SEND_JOB_INFO: ("SEND_JOB_INFO", None),
    425: ("END_NEGOTIATE", None),
    426: ("REJECTED", None),
    472: ("PERMISSION_AND_AD", layout("claim_id:secret slot:ad")),
    476: ("REJECTED_WITH_REASON", layout("reason:str diagnosis:ad?")),
    _SEND_LIST: ("SEND_RESOURCE_REQUEST_LIST", layout("count:int")),
}


class Negotiation(Conversation):
    def __init__(self, command: int, session: Session, opened: bool = False) -> None:
        super().__init__(command, session)
        self.client_speaks_first = True
        self._opened = opened
        self._wanted = 0  # requests that the schedd may still send; 0 if unknown

    def take(self, message: Message) -> None:
        if is_hole(message):
            return
        if message.from_client:
            self._from_negotiator(message)
        else:
            self._from_schedd(message)
        self._client_spoke_last = message.from_client

    def lose_place(self, from_client: bool) -> None:
        self._opened, self._client_spoke_last, self._wanted = True, False, 0

    def _from_negotiator(self, message: Message) -> None:
        first, self._opened, self._wanted = not self._opened, True, 0
        if first and not (message.inferred and leading_integer(message)):
            _open(message)
        elif message.encrypted:
            if message.plain_size == 2 * INTEGER_SIZE:  # no other message has that size
                message.describe(_FROM_NEGOTIATOR[_SEND_LIST][0], None, PEER)
        elif (code := leading_integer(message)) is None:
            message.unplaced = True
        elif code in COMMANDS:
            message.body = INTEGER_SIZE
            _open(message)
        elif code in _FROM_NEGOTIATOR:
            name, decoder = _FROM_NEGOTIATOR[code]
            message.body = INTEGER_SIZE
            asks = code in (_SEND_LIST, _SEND_JOB_INFO)
            message.describe(name, decoder, PEER if asks else NOBODY)
            if code == _SEND_LIST:
                self._wanted = small_integer(message.payload, INTEGER_SIZE) or 0

    def _from_schedd(self, message: Message) -> None:
        code = small_integer(message.payload, 0)
        if message.encrypted and message.plain_size:
            code = _NO_MORE_JOBS if message.plain_size == INTEGER_SIZE else _JOB_INFO
        if code == _JOB_INFO:
            self._wanted -= 1
            message.describe("JOB_INFO", _REQUEST, SENDER if self._wanted > 0 else NOBODY)
        elif code == _NO_MORE_JOBS:
            message.describe("NO_MORE_JOBS")
        else:
            return
        message.body = INTEGER_SIZE if message.payload else 0
        message.answers = self._client_spoke_last


def _open(message: Message) -> None:
    """The negotiator speaks again, but may first spend long on matching."""
    message.describe("round", _OPENING if message.at_ad() else _OLD_OPENING, SENDER)
    message.queued = True


def identify(message: Message, session: Session) -> Conversation | None:
    """A number alone proves nothing: a file's size looks the same."""
    code, payload = leading_integer(message), message.payload
    if code == _JOB_INFO and ad_follows(message):
        message.from_client = False
    elif (code in COMMANDS or code in _FROM_NEGOTIATOR) and starts_clear(payload, INTEGER_SIZE):
        message.from_client = True
    else:
        return None
    return Negotiation(_NEGOTIATE, session, True)
