"""Sinful strings, HTCondor's addresses: `<10.0.0.1:9618?alias=cm.example&sock=collector>`."""

from __future__ import annotations

import ipaddress
import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

_SINFUL = re.compile(r"<(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?(?:\?([^>]*))?>")
_LONGEST = 4096


@dataclass(frozen=True, slots=True)
class Sinful:
    host: str
    port: int | None
    parameters: dict[str, str]

    @property
    def sock(self) -> str | None:
        """The daemon's id behind a shared port."""
        return self.parameters.get("sock")

    @property
    def alias(self) -> str | None:
        return self.parameters.get("alias")

    @property
    def endpoints(self) -> list[tuple[str, int]]:
        """Every host and port that the daemon says it listens on."""
        found = [(self.host, self.port)] if self.port else []
        for listed in self.parameters.get("addrs", "").split("+"):
            host, _, port = listed.rpartition("-")
            other = parse_sinful(f"<{host.replace('-', ':')}:{port}>")
            if other and other.port and (other.host, other.port) not in found:
                found.append((other.host, other.port))
        return found

    @property
    def brokers(self) -> list[tuple[Sinful, str]]:
        """The CCB brokers through which the daemon is reached, each with its id there."""
        contacts = (contact.rpartition("#") for contact in self.parameters.get("CCBID", "").split())
        return [(broker, id_) for text, _, id_ in contacts if (broker := parse_sinful(f"<{text}>"))]


def parse_sinful(text: str | None) -> Sinful | None:
    return _parse(text) if text and len(text) <= _LONGEST else None


@lru_cache(maxsize=4096)
def _parse(text: str) -> Sinful | None:
    found = _SINFUL.fullmatch(text)
    if not found or int(found[3] or 0) > 0xFFFF:
        return None
    try:
        host = found[2] or str(ipaddress.IPv6Address(found[1]))
    except ValueError:
        return None
    pairs = (pair.partition("=") for pair in re.split("[&;]", found[4] or "") if pair)
    parameters = {unquote(key): unquote(value) for key, _, value in pairs}
    return Sinful(host, int(found[3]) if found[3] else None, parameters)
