"""What must never be shown: found by name and by shape, since the wire does not always mark it."""

from __future__ import annotations

import re
from typing import Final

REDACTED: Final = "[redacted]"

_NAME: Final = (
    r"(?!public)(?:\w{0,64}(?:claimids?|claimidlist|capability)|_condor_priv\w{0,64}|transferkey"
    r"|sshprivateclientkey|myproxypassword|token|cookie)"
)
# A GPU's compute capability is a number, and common in slot ads.
_HARMLESS_VALUE: Final = re.compile(r'""|\{\s*\}|undefined|true|false|\d{1,3}(?:\.\d+)?', re.I)
_SECRET_NAME: Final = re.compile(_NAME, re.I)
_ASSIGNMENT: Final = re.compile(
    rf'\b({_NAME}\s{{0,8}}=(?![=?!])\s{{0,8}})(\\?"(?:\\.|[^"\\])*"?|\{{[^}}]*\}}?|[^\s;\]]+)', re.I
)
_CLAIM_SECRET: Final = re.compile(
    r"(>#\d{1,20}#\d{1,20}#)(?:\[[^\]]{0,4096}\]\w*|\w+)|(#)\[[^\]#]{0,4096}\]\w{8,}"
)
_CLAIM_ID: Final = re.compile(r"((?:admin_)?<[^\s>]*>#\d+#\d+)#")
_TOKEN: Final = re.compile(r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]*)?")


class Secret:
    """A field that is a password. `text` is None where it was enciphered under an unknown key."""

    __slots__ = ("text",)

    def __init__(self, text: str | None) -> None:
        self.text = text

    def shown(self, show_secrets: bool) -> str | None:
        if not self.text or show_secrets:
            return self.text
        public = public_claim_id(self.text)
        return f"{public}#..." if public else REDACTED


def public_claim_id(claim_id: str) -> str | None:
    """The part that is sent in clear as a session id. Claim ids of 6.x have none."""
    found = _CLAIM_ID.match(claim_id)
    return found[1] if found else None


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.fullmatch(name) is not None


def redact_attribute(name: str, expression: str) -> str:
    """An attribute's expression, fit to be shown."""
    if not is_secret_name(name):
        return redact_text(expression)
    if _HARMLESS_VALUE.fullmatch(expression):
        return expression
    return f'"{Secret(expression.lstrip(chr(34)) or REDACTED).shown(False)}"'


def redact_text(text: str) -> str:
    """Free text without its claim secrets, tokens and assignments to secret attributes."""
    if "=" in text:
        text = _ASSIGNMENT.sub(lambda found: found[1] + _redact_value(found[2]), text)
    if "#" in text:
        text = _CLAIM_SECRET.sub(r"\1\2...", text)
    return _TOKEN.sub(REDACTED, text) if "eyJ" in text else text


def _redact_value(expression: str) -> str:
    return redact_attribute("ClaimId", expression)
