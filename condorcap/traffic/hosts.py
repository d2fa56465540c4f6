"""Names and advertised addresses, learned from the traffic alone."""

from __future__ import annotations

import re
from typing import Any, Final

from condorcap.traffic.flow import Endpoint, Flow
from dissectors import limits
from dissectors.cedar.classad import to_text
from dissectors.cedar.commands import INVALIDATIONS, UPDATES
from dissectors.cedar.message import Message
from dissectors.cedar.sinful import parse_sinful

_BEFORE_ADDRESS: Final = b' = "'
_LONGEST_ADDRESS: Final = 2004
_PRIVATE: Final = re.compile(
    r"10\.|192\.168\.|172\.(1[6-9]|2\d|3[01])\.|169\.254\.|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7])\."
    r"|f[cd][0-9a-f]{2}:|fe80:"
)
_DAEMONS: Final = ("startd", "schedd", "shadow", "starter", "master", "negotiator", "collector")
_DAEMON_BY_ATTRIBUTE: Final = [(f"{daemon}ipaddr".encode(), daemon) for daemon in _DAEMONS]
_LONGEST_ATTRIBUTE: Final = 20
_MOST_PER_ADDRESS: Final = 8


class Advertised:
    """A host and port that some daemon is said to listen on."""

    __slots__ = ("daemons", "frame", "shared", "speaks_from", "through_broker")

    def __init__(self, frame: int) -> None:
        self.frame = frame
        self.daemons: tuple[str, ...] = ()  # several behind a shared port; none if never said
        self.speaks_from: tuple[str, ...] = ()  # hosts that called it their own address
        self.shared = False  # a shared port, so other daemons may be behind it too
        self.through_broker = False


class Hosts:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self.advertised: dict[Endpoint, Advertised] = {}
        self.speakers: dict[str, None] = {}  # hosts seen to speak CEDAR, oldest first
        self.versions: dict[str, str] = {}  # of HTCondor, as each host last gave it
        self.twins: dict[str, str] = {}  # a dual-stack host's address in the other IP family
        self.listening: dict[Endpoint, None] = {}  # where CEDAR from another host was taken in
        self._recent: set[tuple[str, str | None, str | None]] = set()

    def name(self, host: str) -> str:
        """The host's short name, or else its address."""
        name = self.names.get(host)
        return (
            host
            if name is None or (name[-1].isdigit() and name[0].isdigit())
            else name.partition(".")[0]
        )

    def client_daemon(self, flow: Flow) -> str | None:
        session = flow.session
        return (session.client_daemon or "").lower() or self._daemon_at(session.client_address)

    def server_daemon(self, flow: Flow) -> str | None:
        """From the id behind a shared port, the command, or who advertised the address."""
        session = flow.session
        behind_port = (session.shared_port_id or "").partition("_")[0]
        if behind_port in _DAEMONS:
            return behind_port
        command = session.command if session.auth_command is None else session.auth_command
        if command in UPDATES or command in INVALIDATIONS:
            return "collector"
        return self._only_daemon(flow.server)

    def _daemon_at(self, text: str | None) -> str | None:
        address = parse_sinful(text)
        if address is None or address.port is None:
            return None
        behind_port = (address.sock or "").partition("_")[0]
        return (
            behind_port
            if behind_port in _DAEMONS
            else self._only_daemon((address.host, address.port))
        )

    def _only_daemon(self, endpoint: Endpoint) -> str | None:
        known = self.advertised.get(endpoint)
        return known.daemons[0] if known and len(known.daemons) == 1 and not known.shared else None

    def learn(self, flow: Flow, message: Message) -> None:
        session, speaker = flow.session, flow.client[0]
        if flow.message_count == 1:
            self.speakers[speaker] = self.speakers[flow.server[0]] = None
            if flow.server not in self.listening and speaker != flow.server[0]:
                self.listening[flow.server] = None
                self._forget_oldest()
        server = flow.server[0]
        if session.relayed and session.reversed:
            speaker = session.beyond_broker or ""
        elif session.relayed:
            server = session.beyond_broker or ""
        if message.name == "DC_AUTHENTICATE" or flow.transport == "udp":
            daemon = (session.client_daemon or "").lower() or None
            self._advertise(session.client_address, daemon, speaker, message.frame)
            self._advertise(session.server_address, None, None, message.frame)
            if session.client_version is not None and speaker:
                self.versions[speaker] = session.client_version
        elif message.name == "security policy" and session.server_version is not None and server:
            self.versions[server] = session.server_version
        if not message.handshake and ord("<") in message.payload:
            self._read_addresses(message, speaker if message.name == "update" else None)

    def _read_addresses(self, message: Message, own: str | None) -> None:
        payload = message.payload
        start: int = payload.find(b"<", message.body + len(_BEFORE_ADDRESS))
        while start >= 0:  # one byte is found far quicker than several, or than a pattern
            name_end = start - len(_BEFORE_ADDRESS)
            if payload[name_end:start] == _BEFORE_ADDRESS and (text := _address_at(payload, start)):
                name = payload[max(name_end - _LONGEST_ATTRIBUTE, 0) : name_end].lower()
                mine = own if name.endswith(b"myaddress") else None
                self._advertise(text, _daemon_named(name), mine, message.frame)
            start = payload.find(b"<", start + 1)

    def _advertise(
        self, text: str | None, daemon: str | None, owner: str | None, frame: int
    ) -> None:
        if text is None or (text, daemon, owner) in self._recent:
            return
        if len(self._recent) >= 4096:
            self._recent.clear()
            self._forget_oldest()
        self._recent.add((text, daemon, owner))
        address = parse_sinful(text)
        if address is None:
            return
        daemon = daemon or (address.sock or "").partition("_")[0]
        name, endpoints = address.host_name, address.endpoints
        for endpoint in endpoints:
            known = self.advertised.pop(endpoint, None) or Advertised(frame)
            self.advertised[endpoint] = known
            known.through_broker = known.through_broker or "CCBID" in address.parameters
            known.shared = known.shared or address.sock is not None
            if daemon in _DAEMONS and daemon not in known.daemons:
                known.daemons = (*known.daemons, daemon)
            if owner and owner not in known.speaks_from:
                known.speaks_from = (*known.speaks_from[1 - _MOST_PER_ADDRESS :], owner)
            if is_loopback(endpoint[0]):
                continue  # every host has that address, so it takes no host's name
            if name is not None:
                self.names[endpoint[0]] = name
            for other, _ in endpoints:
                if is_ipv6(other) != is_ipv6(endpoint[0]) and not is_loopback(other):
                    self.twins[endpoint[0]] = other

    def keep_only(self, hosts: set[str]) -> None:
        """Forgets other hosts, but not the addresses that these advertise from behind NAT."""
        self._recent.clear()
        self.advertised = {
            end: known
            for end, known in self.advertised.items()
            if end[0] in hosts or not hosts.isdisjoint(known.speaks_from)
        }
        named = hosts | {end[0] for end in self.advertised}
        self.names = {host: name for host, name in self.names.items() if host in named}
        self.versions = {host: one for host, one in self.versions.items() if host in hosts}
        self.speakers = {host: None for host in self.speakers if host in hosts}
        self.twins = {host: twin for host, twin in self.twins.items() if host in named}
        self.listening = {end: None for end in self.listening if end[0] in hosts}

    def _forget_oldest(self) -> None:
        for table in (self.names, self.advertised, self.speakers, self.versions):
            keep_newest(table)
        keep_newest(self.twins)
        keep_newest(self.listening)


def _address_at(payload: bytes, start: int) -> str | None:
    """The rest of a string that begins there, if it is an IP address in angle brackets."""
    end: int = payload.find(b'"', start, start + _LONGEST_ADDRESS)
    text = payload[start : max(end, start)]
    if not text.endswith(b">") or text[1] not in b"0123456789[" or 0 in text:
        return None
    return to_text(text)


def _daemon_named(attribute: bytes) -> str | None:
    """Under encryption a length byte precedes the name, so only its end can be trusted."""
    if attribute.endswith(b"ipaddr"):
        for ending, daemon in _DAEMON_BY_ATTRIBUTE:
            if attribute.endswith(ending):
                return daemon
    return "shadow" if attribute.endswith(b"transfersocket") else None


def keep_newest(table: dict[Any, Any]) -> bool:
    """Drops the oldest quarter of a table that has grown past the cap on hosts, and says so."""
    if len(table) <= limits.TRACKED_HOSTS:
        return False
    for key in list(table)[: -limits.TRACKED_HOSTS * 3 // 4]:
        del table[key]
    return True


def is_ipv6(host: str) -> bool:
    return ":" in host


def is_loopback(host: str) -> bool:
    return host == "::1" or host.startswith("127.")


def is_private(host: str) -> bool:
    """Whether the address means something only inside its own site."""
    return _PRIVATE.match(host) is not None
