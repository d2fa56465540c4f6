"""What every conversation does, and all that is done for one that we do not model."""

from __future__ import annotations

from dissectors.cedar.message import Message
from dissectors.cedar.session import Session


class Conversation:
    """Names the messages that follow the handshake, and pairs requests with replies."""

    def __init__(self, command: int | None, session: Session) -> None:
        self.command = command
        self.session = session
        self.client_speaks_first = False  # certainly, so silence after the handshake is its fault
        self._client_spoke_last = False

    def take(self, message: Message) -> None:
        """Also called for encrypted and damaged messages, whose `payload` is empty or short."""
        message.answers = self._client_spoke_last and not message.from_client
        self._client_spoke_last = message.from_client
