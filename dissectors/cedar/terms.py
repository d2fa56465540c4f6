"""What the ad of a security handshake says, read once for all connections that send the same."""

from __future__ import annotations

from dissectors.cedar.classad import ClassAd
from dissectors.cedar.commands import DC_AUTHENTICATE, command_name


class Request:
    """The ad that follows DC_AUTHENTICATE."""

    __slots__ = (
        "auth_command", "cipher", "client_address", "command", "command_name", "daemon",
        "is_answered", "methods", "partial", "pid", "resumed", "server_address", "session_id",
        "version",
    )  # fmt: skip

    def __init__(self, ad: ClassAd) -> None:
        self.partial = ad.partial
        self.command = command = ad.integer("Command")
        self.auth_command = ad.integer("AuthCommand") if command == DC_AUTHENTICATE else None
        self.version = _version(ad)
        self.command_name = None if command is None else command_name(command, self.version)
        self.client_address = ad.text("ServerCommandSock")
        self.server_address = ad.text("ConnectSinful")
        self.daemon = ad.text("Subsystem")
        self.pid = ad.integer("ServerPid")
        self.resumed = resumed = ad.flag("UseSession") or (None if ad.partial else False)
        self.session_id = ad.text("Sid") if resumed else None
        self.cipher = _first_cipher(ad) if resumed else None
        self.methods = None if resumed else ad.text("AuthMethods")
        self.is_answered = bool(ad.flag("ResumeResponse")) if resumed else not ad.flag("Enact")


class Policy:
    """The server's answer to a request for a new session."""

    __slots__ = ("authenticates", "cipher", "is_verdict", "may_sign", "methods", "version")

    def __init__(self, ad: ClassAd) -> None:
        self.is_verdict = ad.expression("ReturnCode") is not None and ad.expression("Enact") is None
        self.version = _version(ad)
        self.methods = ad.text("AuthMethodsList")
        self.cipher = _first_cipher(ad)
        self.may_sign = self.cipher != "AES" and ad.flag("Integrity") is not False
        self.authenticates = ad.flag("Authentication")


class Verdict:
    """The server's last word, on a new session or on one that is resumed."""

    __slots__ = ("code", "partial", "session_id", "user", "version")

    def __init__(self, ad: ClassAd) -> None:
        self.partial = ad.partial
        self.code = ad.text("ReturnCode") or ""
        self.version = _version(ad)
        self.session_id = ad.text("Sid")
        self.user = ad.text("User")


def _version(ad: ClassAd) -> str | None:
    """`23.9.6` from `$CondorVersion: 23.9.6 2024-08-08 ... $`."""
    words = (ad.text("RemoteVersion") or "").split(" ", 2)
    return words[1] if len(words) > 1 else None


def _first_cipher(ad: ClassAd) -> str | None:
    return (ad.text("CryptoMethods") or "").partition(",")[0].strip().upper() or None
