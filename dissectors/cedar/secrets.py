"""What must never be shown: found by name and by shape, since the wire does not always mark it.

The Wireshark plug-in repeats the patterns that apply to ads, in cedar_message.lua.
"""

from __future__ import annotations

import re
from typing import Final

REDACTED: Final = "[redacted]"

_ENDING: Final = r"claimids?|claimidlist|capability|env|environment|args|arguments"
_WHOLE_NAME: Final = (
    r"_condor_priv\w{0,64}|transferkey|sshprivateclientkey|myproxypassword|token|cookie"
)
_NAME: Final = rf"(?!public)(?:\w{{0,64}}(?:{_ENDING})|{_WHOLE_NAME})"
# A GPU's compute capability is a number, and common in slot ads.
_HARMLESS_VALUE: Final = re.compile(r'""|\{\s*\}|undefined|true|false|\d{1,3}(?:\.\d+)?', re.I)
_SECRET_NAME: Final = re.compile(_NAME, re.I)
_NAME_HINT: Final = re.compile(f"{_ENDING}|{_WHOLE_NAME}")  # far quicker than what it guards
_STRING: Final = r'\\?"(?:\\.|[^"\\])*"?'
# An assignment, or a constraint's comparison with a string.
_ASSIGNMENT: Final = re.compile(
    rf"\b({_NAME}\s{{0,8}}(?:=(?![=?!])|(?:[=!]=|=[?!]=|\bis(?:nt)?\b)(?=\s{{0,8}}\\?\"))\s{{0,8}})"
    rf"({_STRING}|\{{[^}}]*\}}?|[^\s;\]]+)",
    re.I,
)
_SEARCH: Final = re.compile(rf"(\(\s?){_STRING}(?=,\s?(?:\w+\.)?{_NAME}\b)", re.I)  # as in regexp()
_VARIABLE: Final = re.compile(
    r"""((?:TOKEN|SECRET|PASSWORD|PASSWD|_KEY)[A-Z\d_]{0,64}=)(?:'[^']*'?|"[^"]*"?|[^\s"']+)"""
)
# How daemons quote a job's command line or environment. The first group stays, and so does an
# error that follows.
_COMMAND_LINE: Final = re.compile(
    r"(About to exec (?:\S+ script: )?\S+ |Using wrapper \S+ to exec |Attempting to run: "
    r"|Runn+ing: |Create_Process\([^,()]*,(?! ?\.\.\.\))|with (?:arguments|args) |: arguments "
    r"|executing with singularity: |and environment: |New env: |Env from job [^=]*="
    r"|STARTER_JOB_ENVIRONMENT: |\b(?:Env|Environment|Args|Arguments) ?[=:] ?+(?![\\\"=?!]))"
    r".+?(?=: \(errno=\d|, \.\.\.\) failed|\Z)",
    re.DOTALL,
)
_LONE_NAME: Final = re.compile(r"[\w@.-]*+")  # such as a slot's: only a token can hide in it
_COMMAND_HINT: Final = re.compile(r"exec|to run: |ning: |Create_P|[aA]rg[su]|[eE]nv|ENV")

# A password may hold any character, and a signature may have any name. Addresses have queries too.
_URL_USER: Final = re.compile(r'(:\\?/\\?/)(?:[^\s/"]*|[^\s/:@"]*:(?!\d+/)[^\s"]{0,256})@')
_URL_QUERY: Final = re.compile(r'(:\\?/\\?/[^\s?#"<]{0,2048}+[?#])[^\s"]+')
_BARE_QUERY: Final = re.compile(
    r'\?(?!(?:addrs|alias|sock|noUDP|CCBID|PrivAddr|PrivNet)\b)(?<=\w\?)[\w.%-]++=(?![=?!])[^\s"<>]++'
    r"(?!>)"
)

# Mail may have broken a line anywhere, and marked the break or quoted the rest.
_BREAK: Final = r"[\s=>|!]*+"
_NUMBER: Final = rf"{_BREAK}(?:\d{_BREAK}){{1,20}}+#"
_MORE_DIGITS: Final = r"(?:[\s=>|!]++[0-9a-f]++\b)*+"
_KEY_TEXT: Final = rf"(?:\w{{64,}}+|\w++{_MORE_DIGITS})"
_CLAIM_SECRET: Final = re.compile(
    rf"(#{_NUMBER}{_NUMBER})"
    rf"(?:{_BREAK}\[[^\]]{{0,4096}}+(?:\](?:{_BREAK}{_KEY_TEXT})?)?|(?:{_BREAK}(?=[0-9a-f]+\b))?{_KEY_TEXT})"
    rf"|(#)\[[^\]#]{{0,4096}}+\](?=\w{{8}}){_KEY_TEXT}"
)
_AFTER_POLICY: Final = re.compile(rf'(";{_BREAK}\]){_BREAK}(?=[0-9a-f]+\b){_KEY_TEXT}')
_CLAIM_ID: Final = re.compile(r"((?:admin_)?<[^\s>]*>#\d+#\d+)#")
_TOKEN: Final = re.compile(r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]*)?")

# These occur only in logs. In each, the group is the label that stays.
_LOGGED_KEY: Final = re.compile(
    r"(KEYPRINTF:\s+\[\d+\]\s+|about to\s+init\s+key\s+)[0-9a-f][0-9a-f\s]*"
    r"|(sock\s+info:\s+|StreamCryptoState:\s+)[0-9a-f][0-9a-f*\s]*"
    r"|(SessionKey:[^\s#]{1,255}#)\S+",
    re.IGNORECASE,
)
_LOGGED_PASSWORD: Final = re.compile(
    r"(transkey=|cookie=|wrong\s+connect\s+id\s+\()[^\s)]+", re.IGNORECASE
)
_LOGGED_HINT: Final = re.compile(r"key|sock\s|cryptostate|cookie=|connect\s+id")
# A socket handed to a child is a list of fields that end in "*", keys among them.
_SOCKET_FIELD: Final = re.compile(r"(?<![0-9A-Fa-f])[0-9A-Fa-f]{32,}+(?=\*)")
# Up to 6.8 a claim id has no secret part: all of it is the password. Later addresses have a "?".
_OLD_CLAIM_ID: Final = re.compile(r"(<[^<>?\s]{1,64}>#)\d++#\d++(?!#)")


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
    """Free text without claim secrets, tokens, URLs' credentials, environments and arguments."""
    if _LONE_NAME.fullmatch(text) and "eyJ" not in text:
        return text
    if _COMMAND_HINT.search(text):
        text = _COMMAND_LINE.sub(_after_label, text)
    if _NAME_HINT.search(text.lower()):
        text = _ASSIGNMENT.sub(_assignment, text)
        text = _SEARCH.sub(rf'\1"{REDACTED}"', text)
    if "=" in text:
        text = _BARE_QUERY.sub(f"?{REDACTED}", _VARIABLE.sub(_after_label, text))
    if "/" in text:
        text = _URL_QUERY.sub(_after_label, _URL_USER.sub(rf"\1{REDACTED}@", text))
    if "#" in text:
        text = _CLAIM_SECRET.sub(r"\1\2...", text)
    if "]" in text:
        text = _AFTER_POLICY.sub(r"\1...", text)
    return _TOKEN.sub(REDACTED, text) if "eyJ" in text else text


def redact_keys(text: str) -> str:
    """A log's text without session keys, which not even --show-secrets shows."""
    if _LOGGED_HINT.search(text.lower()):
        text = _LOGGED_KEY.sub(_after_label, text)
    return _SOCKET_FIELD.sub(REDACTED, text) if "*" in text else text


def redact_line(text: str) -> str:
    """A log's text without any secret."""
    text = redact_keys(text)
    if _LOGGED_HINT.search(text.lower()):
        text = _LOGGED_PASSWORD.sub(_after_label, text)
    if "#" in text:
        text = _OLD_CLAIM_ID.sub(r"\1...", text)
    return redact_text(text)


def _after_label(found: re.Match[str]) -> str:
    return found[found.lastindex or 0] + REDACTED


def _assignment(found: re.Match[str]) -> str:
    if found[2].startswith(REDACTED[:-1]):
        return found[0]
    return found[1] + redact_attribute("ClaimId", found[2])
