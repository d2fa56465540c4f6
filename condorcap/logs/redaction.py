"""Takes the secrets out of a log's text before it is shown."""

from __future__ import annotations

import re
from typing import Final

from dissectors.cedar.secrets import REDACTED, redact_text

# In each, the group is the label that stays. Mail may have broken a line at any space.
_KEY: Final = re.compile(
    r"(KEYPRINTF:\s+\[\d+\]\s+|about to\s+init\s+key\s+)[0-9a-f][0-9a-f\s]*"
    r"|(sock\s+info:\s+|StreamCryptoState:\s+)[0-9a-f][0-9a-f*\s]*"
    r"|(SessionKey:[^\s#]{1,255}#)\S+",
    re.IGNORECASE,
)
_PASSWORD: Final = re.compile(
    r"(transkey=|cookie=|wrong\s+connect\s+id\s+\()[^\s)]+", re.IGNORECASE
)
# A socket handed to a child is a list of fields that end in "*", keys among them.
_SOCKET_FIELD: Final = re.compile(r"(?<![0-9A-Fa-f])[0-9A-Fa-f]{32,}+(?=\*)")
# Up to 6.8 a claim id has no secret part: all of it is the password. Later addresses have a "?".
_OLD_CLAIM_ID: Final = re.compile(r"(<[^<>?\s]{1,64}>#)\d++#\d++(?!#)")


def _after_label(found: re.Match[str]) -> str:
    return found[found.lastindex or 0] + REDACTED


def redact_keys(text: str) -> str:
    """The text without session keys, which not even --show-secrets shows."""
    text = _KEY.sub(_after_label, text)
    return _SOCKET_FIELD.sub(REDACTED, text) if "*" in text else text


def redact_line(text: str) -> str:
    """The text without session keys, claim secrets, tokens, cookies and transfer keys."""
    text = _PASSWORD.sub(_after_label, redact_keys(text))
    if "#" in text:
        text = _OLD_CLAIM_ID.sub(r"\1...", text)
    return redact_text(text)
