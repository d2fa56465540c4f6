"""What the opening of a connection, or of a UDP message, says about its two ends."""

from __future__ import annotations

from typing import Final

from dissectors.cedar.commands import DC_AUTHENTICATE, command_name
from dissectors.cedar.sinful import parse_sinful
from dissectors.cedar.terms import Request

AUTHORIZED: Final = "authorized"
RESUMED: Final = "resumed"  # the session was named; permission is checked later, silently
DENIED: Final = "denied"
UNKNOWN_COMMAND: Final = "unknown command"
AUTHENTICATION_FAILED: Final = "authentication failed"
SESSION_NOT_FOUND: Final = "session not found"
VERDICT_ENCRYPTED: Final = "verdict encrypted"
NOT_NEGOTIATED: Final = "not negotiated"
REFUSALS: Final = frozenset({DENIED, UNKNOWN_COMMAND, AUTHENTICATION_FAILED, SESSION_NOT_FOUND})


class Session:
    """Every fact is None until the wire gives it."""

    __slots__ = (
        "_name", "_named", "auth_command", "cipher", "client_address", "client_daemon",
        "client_name", "client_pid", "client_version", "command", "encrypted", "id", "method",
        "methods_accepted", "methods_offered", "methods_tried", "outcome", "outcome_frame",
        "relayed", "resumed", "reversed", "server_address", "server_version", "shared_port_id",
        "user",
    )  # fmt: skip

    def __init__(self) -> None:
        self.command: int | None = None
        self._name: str | None = None  # of the command `_named`
        self._named = 0
        self.auth_command: int | None = None  # what a bare DC_AUTHENTICATE makes a session for
        self.id: str | None = None
        self.resumed: bool | None = None
        self.reversed = False  # CCB: the server dialled
        # One end is a CCB broker. It stands in for the client if `reversed`, else for the server.
        self.relayed = False
        self.shared_port_id: str | None = None
        self.client_name: str | None = None  # as given to shared port
        self.client_daemon: str | None = None
        self.client_pid: int | None = None
        self.client_address: str | None = None  # the client's own command socket, a sinful string
        self.server_address: str | None = None  # the sinful string that the client meant to reach
        self.client_version: str | None = None
        self.server_version: str | None = None
        self.methods_offered: str | None = None
        self.methods_accepted: str | None = None
        self.methods_tried: tuple[str, ...] = ()
        self.method: str | None = None  # the one that succeeded
        self.cipher: str | None = None
        self.encrypted: bool | None = None
        self.user: str | None = None
        self.outcome: str | None = None
        self.outcome_frame: int | None = None

    @property
    def command_name(self) -> str | None:
        command = self.command
        if command is None:
            return None
        if self._name is None or self._named != command:
            self._name, self._named = command_name(command, self.client_version), command
        return self._name

    @property
    def beyond_broker(self) -> str | None:
        """The host that a relaying broker stands in for, by the address that it advertises."""
        address = self.client_address if self.reversed else self.server_address
        sinful = parse_sinful(address) if self.relayed else None
        return None if sinful is None else sinful.host

    def take(self, request: Request) -> None:
        self.command, self._name = request.command, request.command_name
        self._named = request.command or 0
        if request.command == DC_AUTHENTICATE:
            self.auth_command = request.auth_command
        self.resumed = request.resumed
        self.client_address = request.client_address or self.client_address
        self.server_address = request.server_address
        self.client_version = request.version
        self.client_daemon = request.daemon or self.client_daemon
        self.client_pid = request.pid
        if request.resumed:
            self.id, self.cipher = request.session_id, request.cipher
        else:
            self.methods_offered = request.methods
