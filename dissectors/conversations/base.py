"""What every conversation does, and all that is done for one that we do not model."""

from __future__ import annotations

from dissectors.cedar.message import Message
from dissectors.cedar.session import Session
from dissectors.cedar.values import INTEGER_SIZE, small_integer


class Conversation:
    """Names the messages that follow the handshake, and pairs requests with replies."""

    def __init__(self, command: int | None, session: Session) -> None:
        self.command = command
        self.session = session
        self.identified = True
        self.client_speaks_first = False  # certainly, so silence after the handshake is its fault
        self._client_spoke_last = False
        self._answered = False

    def take(self, message: Message) -> None:
        """Also called for encrypted and damaged messages, whose `payload` is empty or short."""
        # Later turns of an unknown command may be anything, so only the first is paired.
        if not message.from_client:
            message.answers = self._client_spoke_last and not self._answered
            self._answered = True
        self._client_spoke_last = message.from_client

    def lose_place(self, from_client: bool) -> None:
        """Whole messages from that side may be missing from the capture."""


class Unidentified(Conversation):
    """A connection whose command was not captured. Nothing is paired, since roles are unknown."""

    def __init__(self, session: Session) -> None:
        super().__init__(None, session)
        self.identified = False
        self.previous_integer: int | None = None
        self.previous_side = 0

    def take(self, message: Message) -> None:
        message.unplaced = not message.encrypted
        self.previous_integer, self.previous_side = lone_integer(message), message.side

    def lose_place(self, from_client: bool) -> None:
        self.previous_integer = None


def lone_integer(message: Message) -> int | None:
    payload = message.payload
    if len(payload) != INTEGER_SIZE or message.damaged:
        return None
    return int.from_bytes(payload, signed=True)


def leading_integer(message: Message) -> int | None:
    """The small number that opens the fields, unless it is the count that opens an ad."""
    number = small_integer(message.payload, message.body)
    return None if number is None or message.at_ad() else number


def ad_follows(message: Message, integers: int = 1) -> bool:
    reader = message.reader()
    reader.position += integers * INTEGER_SIZE
    return reader.at_ad()


def is_hole(message: Message) -> bool:
    """It stands for missing bytes, which may have held any number of messages."""
    return (
        message.damaged
        and not (message.payload or message.raw)
        and (message.inferred or not message.frames)
    )


def enciphered_ad_size(*attributes: str) -> int:
    """Under encryption each string follows its length. Two empty ones end an ad."""
    return INTEGER_SIZE + sum([INTEGER_SIZE + len(text) + 1 for text in (*attributes, "", "")])


def conceal(message: Message) -> None:
    """For a message that was enciphered on its own, in a session that is otherwise clear."""
    message.payload, message.pieces, message.encrypted = b"", None, True
