"""The messages that open a connection, which every connection has and many have alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final, TypeVar

from dissectors.cedar.classad import ClassAd
from dissectors.cedar.message import Message
from dissectors.cedar.terms import Policy, Request, Verdict
from dissectors.cedar.values import INTEGER_SIZE, Malformed

NO_AD: Final = ClassAd(b"", True)

_AFTER_NAMES: Final = 2 * INTEGER_SIZE  # a deadline, which may be new each time, and a count
_LONGEST_NAMES: Final = 1024
_MOST_NAMES: Final = 1024

_Meaning = TypeVar("_Meaning")
Names = tuple[str | None, str | None, str | None]


def request_of(message: Message) -> Request:
    known = _recall(message)
    return known if isinstance(known, Request) else _learn(message, Request)


def policy_of(message: Message) -> Policy:
    known = _recall(message)
    return known if isinstance(known, Policy) else _learn(message, Policy)


def verdict_of(message: Message) -> Verdict:
    known = _recall(message)
    return known if isinstance(known, Verdict) else _learn(message, Verdict)


def names_of(message: Message) -> Names:
    """What a shared port is told: the id of the daemon, the client's name, and its first word."""
    kept, lasting = message.context.shared_port_names, message.payload[:-_AFTER_NAMES]
    names = kept.get(lasting)
    if names is not None:
        return names
    reader, target = message.reader(), None
    try:
        target = reader.string()
        client = reader.string()
    except Malformed:
        return target, None, None
    found = (target, client, client.partition(" ")[0] or None)
    if reader.position <= len(lasting) <= _LONGEST_NAMES:
        if len(kept) >= _MOST_NAMES:
            kept.clear()
        kept[lasting] = found
    return found


def _recall(message: Message) -> object:
    return None if message.decrypted else message.context.handshakes.recall(message.payload)


def _learn(message: Message, read: Callable[[ClassAd], _Meaning]) -> _Meaning:
    try:
        ad = message.reader().last_ad() if message.payload else NO_AD
    except Malformed:
        ad = NO_AD
    meaning = read(ad)
    if not (ad.partial or message.decrypted):
        message.context.handshakes.remember(message.payload, meaning)
    return meaning
