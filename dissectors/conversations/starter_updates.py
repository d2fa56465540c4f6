"""The loopback connection between a startd and a starter. It has no handshake and no command."""

from __future__ import annotations

from typing import Final

from dissectors.cedar.layout import layout
from dissectors.cedar.message import Message
from dissectors.cedar.session import Session
from dissectors.conversations.base import Conversation, ad_follows, is_hole, leading_integer

_SLOT: Final = layout("slot:ad overlay:ad?")
_UPDATE: Final = layout("final:int ad:ad")


class StarterUpdates(Conversation):
    """The startd dials and gives the slot's ad; the starter then reports on its job."""

    def take(self, message: Message) -> None:
        if is_hole(message):
            return
        if message.from_client and message.at_ad():
            message.describe("slot ad", _SLOT)
        elif not message.from_client and ad_follows(message):
            message.describe("job update", _UPDATE)


def identify(message: Message, session: Session) -> Conversation | None:
    payload = message.payload
    if message.offset == 0 and message.at_ad() and b'MyType = "Machine"\0' in payload:
        message.from_client = True
    elif leading_integer(message) in (0, 1) and _is_job_update(payload) and ad_follows(message):
        message.from_client = False
    else:
        return None
    return StarterUpdates(None, session)


def _is_job_update(payload: bytes) -> bool:
    return b"\0MyType = " not in payload and b"StarterIpAddr = " in payload
