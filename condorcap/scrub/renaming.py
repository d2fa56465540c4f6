"""Stand-ins for names and addresses: as long as the originals, and chosen by a random key."""

from __future__ import annotations

import hashlib
import json
import os
import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from condorcap.errors import CondorcapError
from condorcap.scrub import harmless
from dissectors.network.addresses import IPV4_MAPPED, address_text

# Of a saved mapping. Addresses follow from its key, so a change in how they do needs a new one.
FORMAT: Final = 1

_LETTERS: Final = "bcdfghjklmnpqrstvwz"  # so that no stand-in is a word
_DIGITS: Final = "0123456789"
_ANY: Final = "abcdefghijklmnopqrstuvwxyz0123456789"
_TRIES: Final = 50
_MOST_SECRETS: Final = 100_000
_MOST_PAIRS: Final = 50_000
_LABEL: Final = re.compile(r"[^._]+")
_TELLS_NOTHING: Final = re.compile(r"slot\d+|\d{1,4}")

# By first octet, the second octets that make an address private or link-local.
_SPECIAL: Final = {
    100: range(64, 128),
    169: range(254, 255),
    172: range(16, 32),
    192: range(168, 169),
}
_TELLING: Final = frozenset({0, 10, 127, *_SPECIAL})  # first octets that give a class


class Renaming:
    def __init__(self, key: bytes | None = None) -> None:
        self._key = key or secrets.token_bytes(32)
        self._packed: dict[bytes, bytes] = {}
        self._pairs: dict[bytes, bytes] = {}
        self._taken: set[str] = set()
        self.labels: dict[str, str] = {}  # the parts of names, in lower case
        self.addresses: dict[str, str] = {}
        self.met: set[str] = set()  # names as they were spelled
        self.secrets: set[str] = set()

    def digest(self, data: bytes, size: int) -> bytes:
        return hashlib.shake_256(self._key + data).digest(size)

    def identifier(self, text: str) -> str:
        """For an id or a secret, of which only its equality to others matters."""
        return self.digest(text.encode(), len(text)).hex()[: len(text)]

    def note_secret(self, text: str) -> None:
        if len(self.secrets) < _MOST_SECRETS:
            self.secrets.update(re.findall(r"[A-Za-z0-9]{16,}", text))

    def name(self, text: str) -> str:
        """Of a host, a domain or a user. Each of its labels is renamed on its own."""
        if text in harmless.OWN_NAMES:
            return text
        renamed = _LABEL.sub(lambda found: self._label(found[0]), text)
        if renamed != text and "." in text:
            self.met.add(text)
        return renamed

    def known_label(self, label: str) -> str | None:
        new = self.labels.get(label.lower())
        if new is None or label.islower():
            return new
        return "".join([b.upper() if a.isupper() else b for a, b in zip(label, new, strict=False)])

    def _label(self, label: str) -> str:
        lowered = label.lower()
        if _TELLS_NOTHING.fullmatch(lowered):
            return label
        if lowered not in self.labels:
            self.labels[lowered] = new = self._invent(lowered)
            self._taken.add(new)
        self.met.add(label)
        return self.known_label(label) or ""

    def _invent(self, label: str) -> str:
        """Digits stay digits, unless labels so short have used them up."""
        for attempt in range(20 * _TRIES):
            new = ""
            chance = self.digest(f"label {attempt} {label}".encode(errors="replace"), len(label))
            for character, number in zip(label, chance, strict=True):
                choices = (
                    _ANY if attempt > _TRIES else _DIGITS if character in _DIGITS else _LETTERS
                )
                new += "-" if character == "-" else choices[number % len(choices)]
            confusing = attempt < 2 * _TRIES and (new in self.labels or harmless.is_word(new))
            if new != label and new not in self._taken and not confusing:
                break
        return new

    def pair(self, packed: bytes) -> bytes:
        """Two MAC or IP addresses, as they stand in a header."""
        new = self._pairs.get(packed)
        if new is None:
            if len(self._pairs) >= _MOST_PAIRS:
                self._pairs.clear()
            half = len(packed) // 2
            rename = self.mac if half == 6 else self.address
            new = self._pairs[packed] = rename(packed[:half]) + rename(packed[half:])
        return new

    def mac(self, packed: bytes) -> bytes:
        if packed in (bytes(6), b"\xff" * 6):
            return packed
        new = self._packed.get(packed)
        if new is None:
            chance = self.digest(packed, 6)
            new = self._packed[packed] = bytes([chance[0] & 0xFC | 2 | packed[0] & 1]) + chance[1:]
            self.addresses[packed.hex(":")] = new.hex(":")
        return new

    def address(self, packed: bytes) -> bytes:
        """It keeps its class, the length of its text, and the octets or digits that it shares."""
        new = self._packed.get(packed)
        if new is None:
            new = self._packed[packed] = (
                self._ipv4(packed) if len(packed) == 4 else self._ipv6(packed)
            )
            if new != packed:
                self.addresses[address_text(packed)] = address_text(new)
        return new

    def _ipv4(self, packed: bytes) -> bytes:
        first = packed[0]
        if first in (0, 127) or first >= 224:
            return packed
        new = bytearray()
        for index, octet in enumerate(packed):
            choices = list(
                range(10) if octet < 10 else range(10, 100) if octet < 100 else range(100, 256)
            )
            if index == 0:
                choices = [one for one in choices if one < 224 and one not in _TELLING]
            elif index == 1 and first in _SPECIAL:
                special = _SPECIAL[first]
                choices = [one for one in choices if (one in special) == (octet in special)]
            elif index == 3:
                choices = [one for one in choices if one not in (0, 255)]
            new.append(self._another(octet, choices, packed[:index]))
        return bytes(new)

    def _ipv6(self, packed: bytes) -> bytes:
        if packed.startswith(IPV4_MAPPED):
            return IPV4_MAPPED + self.address(packed[12:])
        if not any(packed[:15]):
            return packed
        digits = packed.hex()
        new = digits[:4]  # which give the class
        for index in range(4, len(digits)):
            # A leading zero is not written, so it must neither come nor go.
            leads = not digits[index - index % 4 : index].strip("0")
            context = f"ipv6 {digits[:index]}".encode()
            new += f"{self._another(int(digits[index], 16), range(leads, 16), context):x}"
        return bytes.fromhex(new)

    def _another(self, value: int, choices: Sequence[int], context: bytes) -> int:
        """The next after `value`, once the key and the context have shuffled the choices."""
        if value not in choices:
            return value
        chance = self.digest(b"order " + context, 1024)
        order = sorted(choices, key=lambda one: chance[4 * one : 4 * one + 4])
        return order[(order.index(value) + 1) % len(order)]

    def save(self, path: Path) -> None:
        content = {
            "format": FORMAT,
            "key": self._key.hex(),
            "names": self.labels,
            "addresses": self.addresses,
        }
        draft = path.with_name(f".condorcap-{os.getpid()}.json")
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(json.dumps(content, indent=1) + "\n")
        draft.replace(path)

    @classmethod
    def load(cls, path: Path) -> Renaming:
        try:
            content = json.loads(path.read_text())
            if content["format"] > FORMAT:
                raise CondorcapError(
                    f"{path} is in format {content['format']}, and this condorcap reads only up "
                    f"to {FORMAT}; upgrade condorcap"
                )
            renaming = cls(bytes.fromhex(content["key"]))
            renaming.labels = {old: str(new) for old, new in content["names"].items()}
            renaming.addresses = {old: str(new) for old, new in content["addresses"].items()}
            if any(len(old) != len(new) for old, new in renaming.labels.items()):
                raise ValueError
        except (ValueError, KeyError, TypeError, AttributeError):
            raise CondorcapError(f"{path} is not a mapping that scrub wrote") from None
        renaming._taken = set(renaming.labels.values())
        return renaming
