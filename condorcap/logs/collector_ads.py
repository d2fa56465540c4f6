"""The collector's own view of its ads, from the output of `condor_status -any -long`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Final

from condorcap.errors import CondorcapError
from condorcap.logs.files import read_lines
from condorcap.logs.pasted import unquote
from dissectors.cedar.classad import literal
from dissectors.cedar.secrets import is_secret_name, redact_attribute
from dissectors.limits import KIB, LOG_LINE_LENGTH, Overruns

_COMMAND: Final = "condor_status -any -long"
_LONGEST_REJOINED: Final = 8 * KIB
_ATTRIBUTE: Final = re.compile(r"([A-Za-z_]\w*)\s+=(?:\s+|$)(.*)", re.ASCII)
_JSON_START: Final = re.compile(r'\[\s*(?:\{\s*(?:".*)?)?')
_JSON_EXPRESSION: Final = re.compile(r"/Expr\((.*)\)/", re.DOTALL)
_CURLY_QUOTES: Final = str.maketrans("\u201c\u201d", '""')

_Expressions = dict[str, str]  # by lower-case name


def read_collector_ads(path: str | os.PathLike[str]) -> list[dict[str, object]]:
    """The ads that have a Name, with names in lower case and secrets left out."""
    overruns = Overruns()
    lines = (unquote(line).strip() for line in read_lines(Path(path), overruns))
    try:
        ads = [_values(ad) for ad in _ads(lines) if "name" in ad and len(ad) > 1]
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else "too deep or too large"
        raise CondorcapError(
            f"{path} is damaged JSON ({cause}); save the output of `{_COMMAND}` instead"
        ) from None
    if not ads:
        cause = f" in lines of up to {LOG_LINE_LENGTH} characters" if overruns.counts else ""
        raise CondorcapError(
            f'{path} holds no collector ads{cause}: expected lines such as Name = "slot1@host",'
            f" with an empty line between ads; save the output of `{_COMMAND}`"
        )
    return ads


def _ads(lines: Iterator[str]) -> Iterator[_Expressions]:
    for line in lines:  # past prompts and prose
        if _ATTRIBUTE.match(line):
            return _long_ads(chain([line], lines))
        if _JSON_START.fullmatch(line):
            return _json_ads("\n".join(chain([line], lines)))
    return iter(())


def _long_ads(lines: Iterable[str]) -> Iterator[_Expressions]:
    ad: _Expressions = {}
    name = ""
    for line in lines:
        if match := _ATTRIBUTE.match(line):
            name = match[1].lower()
            if name in ad:  # grep leaves no empty line between ads
                yield ad
                ad = {}
            ad[name] = match[2]
        elif not line:
            yield ad
            ad = {}
        elif ad and len(ad[name]) < _LONGEST_REJOINED and _is_wrapped(ad[name], line):
            ad[name] = f"{ad[name]} {line}".lstrip()
    yield ad


def _is_wrapped(expression: str, rest: str) -> bool:
    """Whether a line that is no attribute is the rest of this expression, rather than prose."""
    parts = expression.translate(_CURLY_QUOTES).replace('\\"', "").split('"')
    code = "0".join(parts[::2])
    return (
        not expression
        or len(parts) % 2 == 0
        or sum(map(code.count, "([{")) > sum(map(code.count, ")]}"))
        or expression.endswith(tuple("&|=<>?:+*/-"))
        or rest.startswith(("&&", "||", "=", "? ", ": "))
    )


def _json_ads(text: str) -> Iterator[_Expressions]:
    for ad in json.JSONDecoder().raw_decode(text)[0]:
        if isinstance(ad, dict):
            yield {name.lower(): _expression(value) for name, value in ad.items()}


def _expression(value: object) -> str:
    """A value of `condor_status -json` as `-long` prints it."""
    if isinstance(value, str):
        expression = _JSON_EXPRESSION.fullmatch(value)
        return expression[1] if expression else '"' + value.replace('"', '\\"') + '"'
    if isinstance(value, list):
        return "{ " + ",".join(map(_expression, value)) + " }"
    if isinstance(value, dict):
        return "[ " + "; ".join(f"{k} = {_expression(v)}" for k, v in value.items()) + " ]"
    return "undefined" if value is None else json.dumps(value)


def _values(ad: _Expressions) -> dict[str, object]:
    values = {}
    for name, expression in ad.items():
        if not expression.isascii():
            expression = expression.translate(_CURLY_QUOTES)
        shown = redact_attribute(name, expression)
        if shown == expression or not is_secret_name(name):
            values[name] = literal(shown)
    return values
