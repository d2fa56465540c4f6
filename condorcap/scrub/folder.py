"""Scrubs what was given into a new folder, which appears only once it has been checked."""

from __future__ import annotations

import ipaddress
import re
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from condorcap.capture.folder import COLLECTOR_ADS, Point, write_manifest
from condorcap.errors import CondorcapError
from condorcap.logs.reader import open_logs
from condorcap.runs.request import Request, Site, is_filed_under
from condorcap.runs.sites import resolve
from condorcap.scrub import harmless
from condorcap.scrub.captures import Tally, scrub_point
from condorcap.scrub.check import Check
from condorcap.scrub.logs import LogScrubber
from condorcap.scrub.renaming import Renaming
from condorcap.scrub.text import Text
from condorcap.scrub.values import Values

_TIME_FORMAT = "DEBUG_TIME_FORMAT"


def scrub(request: Request, output: Path, mapping: Path | None) -> tuple[Tally, Renaming]:
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise CondorcapError(f"{output} exists already; name a new folder")
    if mapping and mapping.resolve().is_relative_to(output.resolve()):
        raise CondorcapError("the mapping undoes the scrubbing; keep it outside the folder")
    request, final = resolve(request), output.resolve()
    try:
        renaming = Renaming.load(mapping) if mapping and mapping.exists() else Renaming()
        with tempfile.TemporaryDirectory(prefix=".condorcap-", dir=final.parent) as temporary:
            draft = Path(temporary, "draft")
            draft.mkdir()
            tally = _Scrubbing(request, draft, renaming).run()
            Check(renaming).folder(draft)
            if mapping:
                renaming.save(mapping)
            draft.replace(final)
    except OSError as error:
        raise CondorcapError(f"cannot write {output} or its mapping: {error.strerror}") from None
    return tally, renaming


class _Scrubbing:
    def __init__(self, request: Request, folder: Path, renaming: Renaming) -> None:
        self._request = request
        self._folder = folder
        self._text = Text(renaming)
        self._values = Values(self._text)
        self._logs = LogScrubber(self._values)
        self._tally = Tally(warnings=list(request.notes))

    def run(self) -> Tally:
        """Captures come first, since they teach the names that logs mention in passing."""
        sites: dict[str, Site] = {}
        for site in self._request.sites:
            sites[_unused(self._name(_name_of(site)), sites)] = site
        for name, site in sites.items():
            scrub_point(site.captures, self._folder / f"{name}.pcap", self._values, self._tally)
        if self._request.collector_ads:
            facts = self._folder / "facts" / next(iter(sites))
            facts.mkdir(parents=True)
            self._logs.copy(Path(self._request.collector_ads), facts / COLLECTOR_ADS)
        hosts = self._copy_logs(sites) if self._request.logs else []
        everyone = dict.fromkeys(hosts, Site()) | sites
        write_manifest(self._folder, [self._point(name, site) for name, site in everyone.items()])
        return self._tally

    def _name(self, name: str) -> str:
        return (
            re.sub(r"[^\w.-]", "-", self._text.names(name), flags=re.ASCII).lstrip(".-") or "host"
        )

    def _copy_logs(self, sites: dict[str, Site]) -> list[str]:
        """Each folder of logs stays one, and goes under its host's name."""
        start = self._tally.start
        logs, warnings = open_logs(self._request.logs, start, self._request.log_time_format)
        self._tally.warnings += warnings
        hosts: dict[Path, str] = {}
        for log in logs:
            parent = log.path.absolute().parent
            if parent not in hosts:
                own = (x for x, site in sites.items() if is_filed_under(log.path, _name_of(site)))
                taken = [*sites, *hosts.values()]
                hosts[parent] = next(own, "") or _unused(self._name(parent.name), taken)
            folder = self._folder / "logs" / hosts[parent]
            folder.mkdir(parents=True, exist_ok=True)
            name = _unused(self._logs.file_name(log.path.name), [x.name for x in folder.iterdir()])
            self._logs.copy(log.path, folder / name)
            self._tally.logs += 1
        return list(hosts.values())

    def _point(self, name: str, site: Site) -> Point:
        own = site.addresses if site.name else ()
        packed = [self._text.renaming.address(ipaddress.ip_address(one).packed) for one in own]
        addresses = tuple([str(ipaddress.ip_address(one)) for one in packed])
        settings = self._settings(self._request.settings.get(own[0], {})) if own else {}
        settings.pop(_TIME_FORMAT, None)
        if form := self._request.log_time_format:
            parts = re.split(r"(%-?\w)", form)
            parts[::2] = map(self._text.words, parts[::2])
            settings[_TIME_FORMAT] = "".join(parts)
        return Point(
            name,
            addresses,
            dropped=site.dropped,
            timezone=site.timezone,
            settings=settings,
            counters=site.counters and replace(site.counters, addresses=addresses),
        )

    def _settings(self, settings: Mapping[str, str]) -> dict[str, str]:
        text = self._text
        return {
            name: text.names(value) if harmless.NAMING_SETTINGS.search(name) else text.line(value)
            for name, value in settings.items()
            if all(map(harmless.is_known, name.split(".")))
        }


def _name_of(site: Site) -> str:
    return site.name or re.sub(r"\.p?cap.*", "", Path(site.captures[0]).name)


def _unused(name: str, taken: Collection[str]) -> str:
    others = (f"{name}-{number}" for number in range(2, len(taken) + 2))
    return name if name not in taken else next(one for one in others if one not in taken)
