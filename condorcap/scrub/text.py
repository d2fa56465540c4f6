"""Free text: known words and numbers stay, names and addresses change, and the rest becomes x."""

from __future__ import annotations

import ipaddress
import re
from typing import Final

from condorcap.scrub import harmless
from condorcap.scrub.cache import Cache
from condorcap.scrub.renaming import Renaming
from dissectors.cedar.secrets import public_claim_id, redact_line

_CHARACTER: Final = r"[^\0-/:-@\[-^`{-\x7f]"  # \w and all beyond ASCII, but far quicker to compile
_NAME: Final = rf"{_CHARACTER}++(?:(?:\.|-++){_CHARACTER}++)*+"
_IPV4: Final = r"\d{1,3}(?:\.\d{1,3}){3}(?!\d)"
_HEX: Final = "[0-9A-Fa-f]"
_COLON: Final = "(?::|%3[Aa])"
_IN_PATH: Final = r"""[^'",;:()<>]"""
# The first that fits counts. Whatever none of them matches is punctuation.
_TOKEN: Final = re.compile(
    "|".join([
        r"(?P<kept>%(?:25)*(?i:2[0-9a-f]|3[a-f]|40|5[b-f])|\d{4}-\d\d-\d\dT[\d:.]+Z?)",
        r"""(?P<url>[a-z][a-z0-9+]{0,20}://[^"']*)""",
        rf"(?P<mac>{_HEX}{{2}}(?::{_HEX}{{2}}){{5}}(?![\w:]))",
        rf"(?P<ipv6>(?=[:a-fA-F]{{0,40}}\d)(?=[\w:%]{{0,60}}{_COLON}{{2}}|(?:{_HEX}{{1,4}}{_COLON}){{7}})"
        rf"(?:{_HEX}{{0,4}}{_COLON}){{2,7}}(?:{_IPV4}|{_HEX}{{0,4}})(?!\w)"
        rf"|(?<=\[){_HEX}{{0,4}}(?:-{_HEX}{{0,4}}){{2,7}}(?=\]))",
        rf"(?P<ipv4>{_IPV4})",
        rf"(?:alias|PrivNet)(?:=|%(?:25)*3[Dd])(?P<alias>{_NAME})",
        rf"sock(?:=|%(?:25)*3[Dd])(?P<sock>{_NAME})",
        # A user or a slot, an address's host, the host in a session id, and a dynamic slot.
        rf"(?P<names>(?:{_NAME})?(?:@{_NAME})++|(?<=<){_NAME}(?=:\d)|{_NAME}(?=:\d+:\d{{9}})"
        r"|(?![Xx]86)[A-Za-z]+\d+_\d+(?![\w.-]))",
        rf"(?P<path>(?:(?<![\w*>])[/~]|\\(?=\w\w)|(?=[a-z_]){_NAME}/(?=[^\d/])){_IN_PATH}+)",
        rf"(?P<word>{_NAME})",
        r"(?P<other>[\x00-\x08\x0b-\x1f\x7f])",
    ]),
    re.ASCII,
)  # fmt: skip
_NAMES: Final = re.compile(rf"{_NAME}(?:@{_NAME})*", re.ASCII)
_HIDDEN_ADDRESS: Final = re.compile(r"\d[.-]\d{1,3}[.-]\d{1,3}[.-]\d")
_SOCKET_SUFFIX: Final = re.compile(r"(?:^|_)\d+_[0-9a-f]{4}(?:_\d+)?$")
_IDENTIFIER: Final = re.compile(rf"(?!\d{{1,19}}$){_HEX}{{16,}}")
_NUMBERS: Final = re.compile(r"\d{1,19}(?:[.-]\d{1,19})*", re.ASCII)
_BY_USER: Final = re.compile(r" ?\(by user [^()]*\)")
_NAMED: Final = re.compile(
    r"""\b((?:(?:as|by|for) user|user|[Oo]wner|host|[Hh]ostname):? ['"]?)([a-z]+)\b(?![.@-]\w)"""
)


def blank(text: str) -> str:
    return "x" * len(text)


class Text:
    """Every method but `line` gives text as long as it was given."""

    def __init__(self, renaming: Renaming) -> None:
        self.renaming = renaming
        self._chunks: Cache[str] = Cache(lambda chunk: _TOKEN.sub(self._token, chunk))
        self._words: Cache[str] = Cache(lambda text: self.line(text)[: len(text)].ljust(len(text)))
        self._labels = 0

    def line(self, text: str) -> str:
        self._catch_up()
        text = " ".join(self._chunks.each(redact_line(text).split(" ")))
        return _NAMED.sub(self._named, text)

    def words(self, text: str) -> str:
        self._catch_up()
        return self._words.of(text)

    def _catch_up(self) -> None:
        if self._labels != len(self.renaming.labels):  # a word that was blanked may now be a name
            self._labels = len(self.renaming.labels)
            self._chunks.clear()
            self._words.clear()

    def names(self, text: str) -> str:
        """Every word is a name, whatever it looks like."""
        if "<" in text or "/" in text or text.count(":") > 1:  # it is an address, or holds one
            return self.words(text)
        parts = re.split("([ ,:])", text)
        return "".join([self._names(x) if _NAMES.fullmatch(x) else self.words(x) for x in parts])

    def reason(self, text: str) -> str:
        if harmless.OWN_REASON.match(text):
            return self.words(text)
        by_user = _BY_USER.search(text)
        start, end = by_user.span() if by_user else (0, 0)
        return blank(text[:start]) + self.words(text[start:end]) + blank(text[end:])

    def claim(self, text: str) -> str:
        """A claim id keeps its public part, and any other secret only its identity."""
        public = public_claim_id(text)
        if public is None:
            self.renaming.note_secret(text)
            return self.renaming.identifier(text)
        self.renaming.note_secret(text[len(public) :].rpartition("]")[2])
        return f"{self.words(public)}#".ljust(len(text), ".")

    def socket(self, text: str) -> str:
        """A daemon's id behind a shared port."""
        suffix = _SOCKET_SUFFIX.search(text)
        stem = text[: suffix.start()] if suffix else text
        kept = harmless.is_known(stem) and not _HIDDEN_ADDRESS.search(stem)
        return (stem if kept else self.names(stem)) + text[len(stem) :]

    def _named(self, found: re.Match[str]) -> str:
        """A name that is also a word shows as a name only by what stands before it."""
        label, word = found.groups()
        if not harmless.is_word(word) or word in harmless.OWN_NAMES:
            return found[0]
        is_certain = " user" in label
        new = self.renaming.name(word) if is_certain else self.renaming.known_label(word)
        return label + (new or word)

    def _token(self, found: re.Match[str]) -> str:
        kind = found.lastgroup or ""
        text = found[kind]
        label = found[0][: -len(text)]
        match kind:
            case "word":
                return self._word(text)
            case "kept":
                return text
            case "ipv4":
                return self._ipv4(text)
            case "ipv6":
                return self._ipv6(text)
            case "mac":
                return self.renaming.mac(bytes.fromhex(text.replace(":", ""))).hex(":")
            case "alias" | "names":
                return label + self._names(text)
            case "sock":
                return label + self.socket(text)
            case "url":
                scheme, _, rest = text.partition("://")
                return f"{self._word(scheme)}://{blank(rest)}"
            case "path":
                folder, slash, name = text.rpartition("/")
                is_own = harmless.OWN_FILE.fullmatch(name) and harmless.is_known(name.lstrip("."))
                return blank(folder) + slash + (name if is_own else blank(name))
        return blank(text)

    def _names(self, text: str) -> str:
        return "@".join([
            self._ipv4(part) if re.fullmatch(_IPV4, part) else self.renaming.name(part)
            for part in text.split("@")
        ])  # fmt: skip

    def _word(self, text: str) -> str:
        if harmless.is_word(text):
            return text
        if _HIDDEN_ADDRESS.search(text):
            return ".".join(
                [self.renaming.known_label(one) or blank(one) for one in text.split(".")]
            )
        if _NUMBERS.fullmatch(text):
            return text
        if _IDENTIFIER.fullmatch(text):
            return self.renaming.identifier(text)
        if suffix := _SOCKET_SUFFIX.search(text):
            return self._word(text[: suffix.start()]) + suffix[0]
        labels = text.split(".")
        bare = text.removeprefix("MY.").removeprefix("TARGET.")
        if "." not in bare and bare.lower() not in self.renaming.labels and harmless.is_known(bare):
            return text
        return ".".join(["_".join(map(self._label, label.split("_"))) for label in labels])

    def _label(self, label: str) -> str:
        kept = label.isascii() and label.isdigit() and len(label) <= 4
        return label if kept else self.renaming.known_label(label) or blank(label)

    def _ipv4(self, text: str) -> str:
        octets = text.split(".")
        if any(int(octet) > 255 for octet in octets):
            return blank(text)
        new = self.renaming.address(bytes(map(int, octets)))
        return ".".join([str(b).zfill(len(a)) for a, b in zip(octets, new, strict=True)])

    def _ipv6(self, text: str) -> str:
        """Group by group, which keeps the spelling."""
        parts = re.split(f"({_COLON}|-)", text)
        groups = parts[::2]
        if "." in groups[-1]:
            before = "".join(parts[:-1])
            return (before if before == "::ffff:" else blank(before)) + self._ipv4(groups[-1])
        try:
            packed = ipaddress.IPv6Address(":".join(groups)).packed
        except ValueError:
            return blank(text)
        new = self.renaming.address(packed).hex(":", 2).split(":")
        skipped = groups.index("") if "" in groups else len(groups)
        for index, group in enumerate(groups):
            if group:
                parts[2 * index] = new[index if index < skipped else index - len(groups)][
                    -len(group) :
                ]
        return "".join(parts)
