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
_COUNTERS_AFTER_HOLE: Final = 4096
_REMEMBERED_SESSIONS: Final = 100_000


class CfbKey:
    """Blowfish or 3DES in 64-bit CFB, whose IV is zero at the start of every message."""

    def __init__(self, key: bytes, triple_des: bool) -> None:
        from cryptography.hazmat.decrepit.ciphers.algorithms import Blowfish, TripleDES
        from cryptography.hazmat.primitives.ciphers import Cipher, modes

        self.name = "3DES" if triple_des else "BLOWFISH"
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


class GcmConnection:
    """AES-GCM in both directions. Each one's first frame signs the clear frames before it."""

    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self._clear = [b"", b""]
        self._key = b""
        self._ivs: list[bytes | None] = [None, None]
        self._counters = [0, 0]
        self._lost_count = [False, False]

    def saw_clear(self, side: int, payload: bytes, sizes: list[int]) -> None:
        self._clear[side] += b"".join(head + body for head, body in split_frames(payload, sizes))

    def saw_hole(self, side: int) -> None:
        self._lost_count[side] = True

    def open(
        self, side: int, payload: bytes, sizes: list[int], session_id: str | None
    ) -> bytes | None:
        """The message's plain text, if every frame's tag verifies."""
        parts = []
        for header, body in split_frames(payload, sizes):
            iv = self._ivs[side]
            if iv is None:
                parts.append(self._open_first(side, header, body, session_id))
            else:
                parts.append(self._open_next(side, iv, header, body) if iv else None)
        return None if None in parts else b"".join(part or b"" for part in parts)

    def _open_first(
        self, side: int, header: bytes, body: bytes, session_id: str | None
    ) -> bytes | None:
        self._ivs[side] = b""
        if len(body) < IV_SIZE + TAG_SIZE:
            return None
        sent, received = (
            hashlib.sha256(clear).digest() if clear else bytes(32)
            for clear in (self._clear[side], self._clear[1 - side])
        )
        for key in [self._key] if self._key else self._keyring.aes_keys(session_id):
            plain = _unseal(key, body[:IV_SIZE], 0, body[IV_SIZE:], sent + received + header)
            if plain is not None:
                self._key, self._ivs[side], self._counters[side] = key, body[:IV_SIZE], 1
                self._keyring.remember(session_id, key)
                return plain
        return None

    def _open_next(self, side: int, iv: bytes, header: bytes, body: bytes) -> bytes | None:
        first = self._counters[side]
        tries = _COUNTERS_AFTER_HOLE if self._lost_count[side] else 1
        self._lost_count[side] = False
        self._counters[side] += 1
        for counter in range(first, first + tries):
            plain = _unseal(self._key, iv, counter, body, header)
            if plain is not None:
                self._counters[side] = counter + 1
                return plain
        return None
