"""Opens enciphered messages with supplied keys. A wrong key opens nothing."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Final

from dissectors.cedar.keys import KeyMaterial

_BLOCK: Final = 8
IV_SIZE: Final = 16
TAG_SIZE: Final = 16
_AES_KEY: Final = 32
_KNOWN_BYTES: Final = 5
_SMALLEST_FRAME: Final = 5 + 1 + TAG_SIZE
_MOST_TRIALS: Final = 4096  # of keys and counters, for one frame
_MOST_TRIAL_BYTES: Final = 64 * 1024 * 1024
_CHANCES: Final = 8  # frames in a row that may fail before a direction is given up
_REMEMBERED_SESSIONS: Final = 100_000


class CfbKey:
    """Blowfish or 3DES in 64-bit CFB, whose IV is zero at the start of every message."""

    def __init__(self, key: bytes, triple_des: bool) -> None:
        from cryptography.hazmat.decrepit.ciphers.algorithms import Blowfish, TripleDES
        from cryptography.hazmat.primitives.ciphers import Cipher, modes

        algorithm = TripleDES((key * 3)[:24]) if triple_des else Blowfish(key)
        self._encrypt: Callable[[bytes], bytes] = Cipher(algorithm, modes.ECB()).encryptor().update

    def decrypt(self, data: bytes) -> bytes:
        """Deciphers from a message's start, or from any block boundary but for the first block."""
        blocks = -(-len(data) // _BLOCK) * _BLOCK
        stream = self._encrypt((bytes(_BLOCK) + data)[:blocks])[: len(data)]
        return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))


class Keyring:
    def __init__(self, material: KeyMaterial) -> None:
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        self._aes = [key for key in material.keys if len(key) == _AES_KEY]
        self._aes_by_session: dict[str, list[bytes]] = {}
        short_keys = {key[:24] for key in material.keys if len(key) >= _BLOCK}
        for claim_id in material.claim_ids:
            public, _, rest = claim_id.rpartition("#")
            secret = rest.rpartition("]")[2].encode()
            derived = HKDF(SHA256(), _AES_KEY, b"htcondor", b"keygen").derive(secret)
            self._aes_by_session.setdefault(public, []).append(derived)
            legacy = hashlib.md5(secret, usedforsecurity=False).digest()
            short_keys |= {legacy, derived[:16], derived[:24]}
        # A message opens with a small integer, so its first bytes are the bare key stream,
        # or its complement. That names the key, whatever the session is called.
        self._cfb: dict[bytes, CfbKey] = {}
        for key in short_keys:
            for cipher in (CfbKey(key, False), CfbKey(key, True)):
                for opening in (b"\x00", b"\xff"):
                    self._cfb[cipher.decrypt(opening * _KNOWN_BYTES)] = cipher

    def cfb_key(self, ciphertext: bytes) -> CfbKey | None:
        return self._cfb.get(ciphertext[:_KNOWN_BYTES])

    def aes_keys(self, session_id: str | None) -> list[bytes]:
        """The keys worth trying. A file transfer uses the key of its claim."""
        return self._aes_by_session.get((session_id or "").removeprefix("filetrans."), self._aes)

    def remember(self, session_id: str | None, key: bytes) -> None:
        if session_id and len(self._aes_by_session) < _REMEMBERED_SESSIONS:
            self._aes_by_session[session_id.removeprefix("filetrans.")] = [key]


def frame_header(last: bool, size: int) -> bytes:
    return bytes([last]) + size.to_bytes(4)


def split_frames(payload: bytes, sizes: list[int]) -> list[tuple[bytes, bytes]]:
    """The header and body of each frame of a whole message."""
    frames, start = [], 0
    for number, size in enumerate(sizes, 1):
        frames.append((frame_header(number == len(sizes), size), payload[start : start + size]))
        start += size
    return frames


def _unseal(key: bytes, iv: bytes, counter: int, sealed: bytes, signed: bytes) -> bytes | None:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce = ((int.from_bytes(iv[:4]) + counter) % 2**32).to_bytes(4) + iv[4:]
    try:
        return AESGCM(key).decrypt(nonce, sealed, signed)
    except InvalidTag:
        return None


class _GcmDirection:
    def __init__(self) -> None:
        self.clear = hashlib.sha256()
        self.sent_clear = False
        self.iv: bytes | None = None  # empty if the frame that carried it was missed
        self.counter = 0
        self.missed = 0  # at most this many frames since the last that was opened
        self.failures = 0

    def digest(self) -> bytes:
        return self.clear.digest() if self.sent_clear else bytes(32)


class GcmConnection:
    """AES-GCM in both directions. Each one's first frame signs the clear frames before it."""

    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self._key = b""
        self._sides = (_GcmDirection(), _GcmDirection())

    def saw_clear(self, side: int, payload: bytes, sizes: list[int]) -> None:
        direction = self._sides[side]
        for header, body in split_frames(payload, sizes):
            direction.clear.update(header + body)
            direction.sent_clear = True

    def saw_hole(self, side: int, start: bytes, size: int) -> None:
        """A damaged message of that size on the wire, of which `start` came before the hole."""
        direction = self._sides[side]
        if direction.iv is None and len(start) >= IV_SIZE:
            direction.iv = start[:IV_SIZE]
        direction.missed += size // _SMALLEST_FRAME + 1

    def open(
        self, side: int, payload: bytes, sizes: list[int], session_id: str | None
    ) -> bytes | None:
        """The message's plain text, if every frame's tag verifies."""
        parts = [
            self._open_frame(side, header, body, session_id)
            for header, body in split_frames(payload, sizes)
        ]
        return None if None in parts else b"".join(part or b"" for part in parts)

    def _open_frame(
        self, side: int, signed: bytes, body: bytes, session_id: str | None
    ) -> bytes | None:
        direction = self._sides[side]
        if direction.iv is None:
            direction.iv = body[:IV_SIZE] if len(body) >= IV_SIZE + TAG_SIZE else b""
            direction.missed, body = 0, body[IV_SIZE:]
            signed = direction.digest() + self._sides[1 - side].digest() + signed
        first = direction.counter
        direction.counter += 1
        # A hole in the handshake spoils the first frame alone, so a few more are worth trying.
        if not direction.iv or direction.failures >= _CHANCES:
            return None
        keys = [self._key] if self._key else self._keyring.aes_keys(session_id)
        trials = min(_MOST_TRIALS, _MOST_TRIAL_BYTES // (len(body) + 1)) // max(len(keys), 1)
        for counter in range(first, first + 1 + min(direction.missed, trials)):
            for key in keys:
                plain = _unseal(key, direction.iv, counter, body, signed)
                if plain is not None:
                    if not self._key:
                        self._key = key
                        self._keyring.remember(session_id, key)
                    direction.counter, direction.missed, direction.failures = counter + 1, 0, 0
                    return plain
        direction.failures += 1
        return None
