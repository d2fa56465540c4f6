"""Decompression in bounded memory, which gives everything before a cut and never waits for more."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from dissectors.limits import KIB, MIB

CHUNK_SIZE = 128 * KIB  # with the packets made of it, it fits a core's own cache

_WINDOW_SIZE = 128 * MIB  # what `zstd --ultra -22` and `zstd --long` need, and twice `xz -9`
_STEP = 512  # input at a time: zstd, which cannot limit its output, makes at most 16 MiB of it


class DamagedStreamError(Exception):
    """The rest of a file's bytes cannot be had. The text says why."""


def _gzip() -> tuple[Any, type[Exception]]:
    return zlib.decompressobj(wbits=31), zlib.error


def _bzip2() -> tuple[Any, type[Exception]]:
    import bz2

    return bz2.BZ2Decompressor(), OSError


def _xz() -> tuple[Any, type[Exception]]:
    import lzma

    return lzma.LZMADecompressor(memlimit=_WINDOW_SIZE), lzma.LZMAError


def _zstd() -> tuple[Any, type[Exception]]:
    import zstandard

    decompressor = zstandard.ZstdDecompressor(max_window_size=_WINDOW_SIZE)
    return decompressor.decompressobj(), zstandard.ZstdError


_Codec = Callable[[], tuple[Any, type[Exception]]]
_CODECS: dict[bytes, _Codec] = {
    b"\x1f\x8b": _gzip,
    b"BZh": _bzip2,
    b"\xfd7zXZ\0": _xz,
    b"\x28\xb5\x2f\xfd": _zstd,
    b"\x50\x2a\x4d\x18": _zstd,  # pzstd starts with a skippable frame
}


def decompressed(head: bytes, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The content of `chunks`, whose first bytes are `head`, compressed or not."""
    for magic, codec in _CODECS.items():
        if head.startswith(magic):
            return _gathered(_expanded(codec, chunks))
    return chunks


def _expanded(codec: _Codec, chunks: Iterable[bytes]) -> Iterator[bytes | None]:
    """Pieces of output, and None whenever the input at hand is used up."""
    decompressor, error_type = codec()
    limit = (CHUNK_SIZE,) if codec in (_bzip2, _xz) else ()
    for chunk in chunks:
        try:
            for at in range(0, len(chunk), _STEP):
                data = chunk[at : at + _STEP]
                while data:
                    if decompressor.eof:  # another stream may follow, after padding
                        if not (data := data.lstrip(b"\0")):
                            break
                        decompressor, _ = codec()
                    yield decompressor.decompress(data, *limit)
                    while limit and not decompressor.eof and not decompressor.needs_input:
                        yield decompressor.decompress(b"", *limit)
                    data = decompressor.unused_data if decompressor.eof else b""
        except error_type as error:
            yield None
            raise DamagedStreamError(f"decompression failed ({error})") from error
        yield None
    if not decompressor.eof:
        raise DamagedStreamError("the compressed data is cut short")


def _gathered(pieces: Iterable[bytes | None]) -> Iterator[bytes]:
    held = bytearray()
    for piece in pieces:
        held += piece or b""
        while len(held) >= CHUNK_SIZE or (held and piece is None):
            yield bytes(held[:CHUNK_SIZE])
            del held[:CHUNK_SIZE]
