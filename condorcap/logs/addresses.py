"""The addresses in a log message, also where somebody masked them before posting it."""

from __future__ import annotations

import ipaddress
import re
from functools import lru_cache
from typing import NamedTuple

_ADDRESS = re.compile(
    r"<(\[[^<>\]\s]{0,64}\]|[^<>:?\s]{0,255}):(\d{1,5})(?:\?[^<>\s]*+)?>", re.ASCII
)


class LogAddress(NamedTuple):
    host: str | None  # an IP address in its usual form; None if masked, or given as a name
    port: int


def find_addresses(text: str) -> list[LogAddress]:
    """Every `<host:port?...>` in the text, in order."""
    return [_address(*parts) for parts in _ADDRESS.findall(text)]


def first_address(text: str) -> LogAddress | None:
    found = _ADDRESS.search(text)
    return _address(found[1], found[2]) if found else None


@lru_cache(maxsize=4096)
def _address(host: str, port: str) -> LogAddress:
    return LogAddress(_ip(host), int(port))


@lru_cache(maxsize=16384)
def _ip(host: str) -> str | None:
    try:
        return str(ipaddress.ip_address(host.strip("[]")))
    except ValueError:
        return None
