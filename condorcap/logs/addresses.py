"""The addresses in a log message, also where somebody masked them before posting it."""

from __future__ import annotations

import ipaddress
import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

_ADDRESS = re.compile(r"<(\[[^<>\]\s]{0,64}\]|[^<>:?\s]{0,255}):(\d{1,5})(\?[^<>\s]*)?>", re.ASCII)
_SOCK = re.compile(r"[?&;]sock=([^&;]+)")


class LogAddress(NamedTuple):
    host: str | None  # an IP address in its usual form; None if masked, or given as a name
    port: int
    sock: str | None  # the shared-port id


def find_addresses(text: str) -> list[LogAddress]:
    """Every `<host:port?...>` in the text, in order."""
    return [_address(*parts) for parts in _ADDRESS.findall(text)]


@lru_cache(maxsize=1024)
def _address(host: str, port: str, parameters: str) -> LogAddress:
    sock = _SOCK.search(parameters)
    return LogAddress(_ip(host), int(port), unquote(sock[1]) if sock else None)


@lru_cache(maxsize=16384)
def _ip(host: str) -> str | None:
    try:
        return str(ipaddress.ip_address(host.strip("[]")))
    except ValueError:
        return None
