"""Chooses the conversation: by its command or, in mid-stream, by what a message looks like."""

from __future__ import annotations

from dissectors.cedar.message import Message
from dissectors.cedar.session import Session
from dissectors.conversations import collector
from dissectors.conversations.base import Conversation


def unidentified(session: Session) -> Conversation:
    return Conversation(None, session)


def start(command: int, session: Session) -> Conversation:
    if command in collector.COMMANDS:
        return collector.Collector(command, session)
    return Conversation(command, session)


def describe_datagram(message: Message, command: int, session: Session) -> None:
    """A UDP message is a whole conversation."""
    if command in collector.COMMANDS:
        collector.describe_request(message, command)
    else:
        start(command, session).take(message)


def identify(message: Message, session: Session) -> Conversation | None:
    """The conversation that a readable message must belong to. Corrects `message.from_client`."""
    command = collector.leading_command(message)
    if command is not None:
        message.from_client = True
        return collector.Collector(command, session)
    return None
