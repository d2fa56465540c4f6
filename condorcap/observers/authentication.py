"""How security handshakes failed, as their own messages tell it."""

from __future__ import annotations

import ipaddress
from typing import Final

from condorcap.observers import refusals
from condorcap.observers.incidents import Incidents, Sign, on_flow
from condorcap.observers.refusals import Denial, Failure, Step
from condorcap.traffic.analyzer import Analyzer
from condorcap.traffic.coverage import saw_all
from condorcap.traffic.flow import Flow, TcpFlow
from dissectors import limits
from dissectors.cedar import methods
from dissectors.cedar import session as outcomes
from dissectors.cedar.classad import ClassAd
from dissectors.cedar.handshake_ads import NO_AD
from dissectors.cedar.message import PEER, Message
from dissectors.network.dns import DnsMessage
from dissectors.packet import SECOND, Packet

_MOST_HANDSHAKES: Final = 50_000
_LOCAL_METHODS: Final = ("FS", "NTSSPI")


class _Handshake:
    """One that makes a new session."""

    __slots__ = (
        "exhausted",
        "flow",
        "method",
        "policy_message",
        "request_message",
        "steps",
        "token",
        "turns",
    )

    def __init__(self, flow: TcpFlow) -> None:
        self.flow = flow
        self.request_message: Message | None = None  # decoded only if it comes to a refusal
        self.policy_message: Message | None = None
        self.method = ""  # the one under way, until a side gives it up
        self.exhausted = False  # no method is left
        self.turns = [0, 0]  # of that method, by side
        self.steps: dict[str, Step] = {}
        self.token = b""  # the message that holds its claims

    @property
    def request(self) -> ClassAd:
        return _ad_of(self.request_message)

    @property
    def policy(self) -> ClassAd:
        return _ad_of(self.policy_message)

    def take(self, message: Message) -> None:
        name = message.name
        if name == "authentication" and self.method:
            self._follow_method(message)
        elif name == "method chosen":
            tried = self.flow.session.methods_tried
            self.exhausted = message.integer("method") == 0
            self.method = tried[-1] if tried and not self.exhausted else ""
            self.turns = [0, 0]
        elif name == "DC_AUTHENTICATE":
            self.request_message = message
        elif name == "security policy":
            self.policy_message = message

    def _follow_method(self, message: Message) -> None:
        method, payload = self.method, message.payload
        self.turns[message.side] += 1
        turn = self.turns[message.side]
        if method == "TOKEN" and turn == 1 and message.from_client:
            self.token = payload
        alert = methods.tls_alert(payload) if method in methods.TLS_METHODS else None
        if alert is not None or methods.gives_up(method, payload):
            side = refusals.CLIENT if message.from_client else refusals.SERVER
            self.steps[method] = Step(method, side, turn, alert or "")
            self.method = ""

    def refusal(self) -> tuple[str, tuple[str, ...]] | None:
        """The kind and the detail of the incident, if the connection has ended in one."""
        flow, policy = self.flow, self.policy
        outcome = flow.session.outcome
        if flow.tcp.ended_by is None:
            return None
        if outcome == outcomes.DENIED or _ended_at_sealed_verdict(flow):
            if self.exhausted:  # it went on without a name, since that was allowed
                return refusals.NOT_AUTHENTICATED, self._failure(True)
            return refusals.NOT_AUTHORIZED, self._denial()
        if flow.command_messages or outcome not in (None, outcomes.AUTHENTICATION_FAILED):
            return None
        if policy.text("CryptoMethods") == "" and (
            policy.flag("Encryption") or policy.flag("Integrity")
        ):
            return refusals.NO_COMMON_CIPHER, (self.request.text("CryptoMethods") or "",)
        if policy.flag("Authentication") and policy.text("AuthMethodsList") == "":
            return refusals.NOT_AUTHENTICATED, self._failure(True)
        if not saw_all(flow, content=True):
            # Out of place, any zero looks like the choice of no method, so only a refusal counts.
            refused = any(step.alert or step.method == "TOKEN" for step in self.steps.values())
            return (refusals.NOT_AUTHENTICATED, self._failure(False)) if refused else None
        if outcome == outcomes.AUTHENTICATION_FAILED:
            return refusals.NOT_AUTHENTICATED, self._failure(True)
        if policy is NO_AD and not self.request.partial and flow.tcp.ended_by != flow.client_side:
            return refusals.POLICY_UNANSWERED, self._stances()
        return None

    def _stances(self) -> tuple[str, ...]:
        """The server prefers the newer attribute, and takes a missing one for NEVER."""
        text = self.request.text
        return tuple([text(f"{one}New") or text(one) or "NEVER" for one in refusals.FEATURES])

    def _failure(self, end_seen: bool) -> tuple[str, ...]:
        session, token = self.flow.session, methods.read_token(self.token)
        state = expiry = ""
        if token is not None and token.self_made:
            state = refusals.SELF_MADE
        elif token is not None and token.expiry and token.expiry * SECOND <= self.flow.end:
            state, expiry = refusals.EXPIRED, str(token.expiry)
        steps = [self.steps.get(method) or Step(method) for method in session.methods_tried]
        failure = Failure(
            offered=session.methods_offered or "",
            common=session.methods_accepted or "",
            packed_steps=";".join([step.packed() for step in steps]),
            server_keys=self.policy.text("IssuerKeys") or "",
            trust_domain=self.policy.text("TrustDomain") or "",
            token_user="" if token is None else token.user,
            token_key="" if token is None else token.key,
            token_state=state,
            token_expiry=expiry,
            end_seen="yes" if end_seen else "",
        )
        return tuple(failure)

    def _denial(self) -> tuple[str, ...]:
        session = self.flow.session
        token = methods.read_token(self.token) if session.method == "TOKEN" else None
        denial = Denial(
            outcome=session.outcome or "",
            command=session.command_name or "",
            user=session.user or ("" if token is None else token.user),
            method=session.method or "",
            token_levels="" if token is None else " ".join(token.levels),
        )
        return tuple(denial)


def _ad_of(message: Message | None) -> ClassAd:
    return (None if message is None else message.ad("ad")) or NO_AD


def _ended_at_sealed_verdict(flow: TcpFlow) -> bool:
    wait = flow.wait
    return (
        flow.session.outcome == outcomes.VERDICT_ENCRYPTED
        and wait is not None
        and wait.after == "security verdict"
        and wait.turn == PEER
        and not flow.has_begun(flow.client_side)
        and saw_all(flow, content=True)
    )


class Authentications:
    def __init__(self, analyzer: Analyzer, incidents: Incidents) -> None:
        self._analyzer = analyzer
        self._incidents = incidents
        self._handshakes: dict[int, _Handshake] = {}
        # By server: the methods by which other hosts got in. `what` is the latest such host.
        self.working: dict[str, dict[str, Sign]] = {}
        self.nameless: dict[str, Sign] = {}  # hosts for which DNS said that it has no PTR record
        analyzer.hooks.message.append(self._message)
        analyzer.hooks.flow_closed.append(self._closed)
        analyzer.hooks.dns.append(self._dns)
        analyzer.hooks.tick.append(self._tick)

    def so_far(self, incidents: Incidents) -> None:
        for handshake in self._handshakes.values():
            self._enter(handshake, incidents)

    def forget(self, before: int) -> None:
        present = self._analyzer.hosts.speakers
        self.working = {host: one for host, one in self.working.items() if host in present}
        self.nameless = {host: one for host, one in self.nameless.items() if host in present}

    def _message(self, flow: Flow, message: Message) -> None:
        if not message.handshake or not isinstance(flow, TcpFlow):
            return
        session = flow.session
        if session.resumed or message.name == "SHARED_PORT_CONNECT":
            return
        handshake = self._handshakes.get(flow.id)
        if handshake is None:
            if len(self._handshakes) >= _MOST_HANDSHAKES:
                self._analyzer.info.overruns.count("security handshakes")
                return
            handshake = self._handshakes[flow.id] = _Handshake(flow)
        handshake.take(message)
        if message.name == "security verdict" and not handshake.exhausted:
            handshake.request_message = handshake.policy_message = None
            if session.outcome == outcomes.AUTHORIZED:
                del self._handshakes[flow.id]
            if session.method is not None and session.method not in _LOCAL_METHODS:
                self._note_success(flow, session.method, message)

    def _note_success(self, flow: TcpFlow, method: str, message: Message) -> None:
        client, server = flow.client[0], flow.server[0]
        if client != server and (
            server in self.working or len(self.working) < limits.TRACKED_HOSTS
        ):
            self.working.setdefault(server, {})[method] = Sign(message.time, message.frame, client)

    def _closed(self, flow: Flow) -> None:
        if flow.id in self._handshakes:
            self._enter(self._handshakes.pop(flow.id), self._incidents)

    def _tick(self, now: int) -> None:
        for one in [one for one in self._handshakes.values() if one.flow.command_messages]:
            if one.flow.session.outcome != outcomes.DENIED:
                del self._handshakes[one.flow.id]

    def _enter(self, handshake: _Handshake, incidents: Incidents) -> None:
        refusal = handshake.refusal()
        if refusal is None:
            return
        flow = handshake.flow
        frame = flow.session.outcome_frame or flow.tcp.ended_frame or flow.first_frame
        end = flow.tcp.ended_time or flow.end
        incident = on_flow(refusal[0], flow, flow.client_side, flow.start, end, frame)
        incident.detail, incident.daemon = refusal[1], self._analyzer.hosts.server_daemon(flow)
        incidents.add(incident)

    def _dns(self, flow: Flow, packet: Packet, message: DnsMessage) -> None:
        if not message.is_response or message.type != "PTR":
            return
        host = _asked_about(message.name)
        if message.rcode == 0:
            self.nameless.pop(host, None)
        elif host in self._analyzer.hosts.speakers and len(self.nameless) < limits.TRACKED_HOSTS:
            self.nameless.setdefault(host, Sign(packet.time, packet.frame, packet.destination))


def _asked_about(name: str) -> str:
    """The address in `10.2.0.192.in-addr.arpa`, or in its like under ip6.arpa."""
    parts = name.split(".")[-3::-1]
    if len(parts) == 4:
        return ".".join(parts)
    try:
        return str(ipaddress.IPv6Address(bytes.fromhex("".join(parts))))
    except ValueError:
        return ""
