"""Log lines that report trouble, placed on the capture's clock."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final

CONNECT_FAILED: Final = "connect failed"
TIMEOUT: Final = "timeout"
DENIED: Final = "denied"
AUTH_FAILED: Final = "authentication failed"
INVALID_SESSION: Final = "invalid session"
SLOW_DNS: Final = "slow dns"
CLOSED: Final = "closed"
BROKER_FAILED: Final = "broker failed"
PORT_BUSY: Final = "shared port busy"
SEND_FAILED: Final = "send failed"
LEASE_EXPIRED: Final = "lease expired"


@dataclass(frozen=True, slots=True)
class Note:
    path: str
    number: int
    time: int
    text: str  # redacted, but not escaped
    kind: str
    flow: int | None
    frame: int | None
    host: str | None  # that wrote it
    peer: str | None  # the host that it is about
    daemon: str | None
    verdict: str | None = None  # of a time-out: see logs.timeouts
    explanation: str | None = None

    def __str__(self) -> str:
        return f"{self.path}:{self.number}: {self.text}"
