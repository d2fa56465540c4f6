"""Silences on a connection while one end owed the next message.

An incident's `note` is the message that the silence followed, and its `detail` is the silent
daemon, one of the footings below, and the waiting daemon.
"""

from __future__ import annotations

from typing import Final

from condorcap.observers import incidents as kinds
from condorcap.observers.incidents import Incident, Sign, on_flow
from condorcap.traffic.coverage import saw_all
from condorcap.traffic.flow import TcpFlow
from condorcap.traffic.waits import Wait
from dissectors.cedar.message import Message
from dissectors.packet import SECOND

# How a silence ended.
SPOKE: Final = "spoke"
GAVE_UP: Final = "gave up"  # the waiting end hung up
HUNG_UP: Final = "hung up"  # the silent end did
NOT_READING: Final = "not reading"  # no ending: its window stayed closed

# What footing it has, beside `incidents.UNENDED`.
PLAIN: Final = ""
BRIEF: Final = "brief"  # shorter than a stall
EXPECTED: Final = "expected"  # the daemon may be at work on something that takes so long
GAPPED: Final = "gapped"  # whose turn it was is inferred across bytes that the capture lacks
GUESSED: Final = "guessed"  # only headers show it, so it may have been nobody's turn

LEAST_STALL: Final = 8 * SECOND
LEAST_SILENCE: Final = 4 * SECOND  # just under the resolver's time-out, the shortest common one

_AT_ONCE: Final = 2 * SECOND
_LARGEST_OPENING: Final = 1500  # bytes: a security request, and one for the shared port


def ended_silence(flow: TcpFlow, wait: Wait) -> Incident | None:
    length = wait.duration - wait.network
    if not wait.end_frame or length < LEAST_SILENCE or wait.queued:
        return None
    if not (wait.is_owed or wait.handshake) or not _turn_is_known(flow, wait):
        return None
    if wait.silent != wait.asker and not _was_delivered(flow, wait):
        return None
    incident = _silence(flow, wait, wait.end)
    incident.ending, incident.end_frame = SPOKE, wait.end_frame
    if length < LEAST_STALL:
        incident.detail = (BRIEF,)
    return incident


def unended_silence(flow: TcpFlow, wait: Wait, now: int) -> Incident | None:
    tcp = flow.tcp
    end = now if tcp.ended_time is None else tcp.ended_time
    if end - wait.start < LEAST_STALL or wait.queued or not wait.is_owed:
        return None
    silent = flow.direction(wait.silent)
    if flow.has_begun(wait.silent) or silent.acked > silent.sent or flow.reset_shows_gap:
        return None  # it spoke, whether or not the capture has its words
    if not _turn_is_known(flow, wait) or not _was_delivered(flow, wait):
        return None
    if max(tcp.sides[0].last_repair_time, tcp.sides[1].last_repair_time) - wait.start > _AT_ONCE:
        return None
    incident = _silence(flow, wait, end)
    _note_hang_up(incident, flow, wait.silent)
    return incident


def round_pause(flow: TcpFlow, last: Sign, following: Message | None, now: int) -> Incident | None:
    """The negotiator's silence after the `last` message of a round that it has not closed."""
    end = following.time if following is not None else flow.tcp.ended_time or now
    if end - last.time < LEAST_STALL or not _hears_both(flow) or flow.reset_shows_gap:
        return None
    negotiator = flow.direction(flow.client_side)
    if following is None and (
        flow.has_begun(flow.client_side) or negotiator.acked > negotiator.sent
    ):
        return None
    incident = on_flow(kinds.ROUND_PAUSE, flow, 1 - flow.client_side, last.time, end, last.frame)
    incident.note = last.what
    if following is None:
        _note_hang_up(incident, flow, flow.client_side)
    else:
        incident.ending, incident.end_frame = SPOKE, following.frame
    return incident


def unread_opening(flow: TcpFlow) -> Incident | None:
    """From headers alone, where bytes are missing: a new connection that falls silent."""
    tcp, side = flow.tcp, flow.client_side
    start = tcp.longest_silence_start
    if tcp.longest_silence < LEAST_STALL or start - flow.start > _AT_ONCE or not tcp.saw_opening:
        return None
    client, server = flow.direction(side), flow.direction(1 - side)
    if saw_all(flow, content=True) or not _hears_both(flow) or flow.reset_shows_gap:
        return None
    end = start + tcp.longest_silence
    incident = on_flow(kinds.SILENCE, flow, side, start, end, flow.first_frame)
    incident.note, incident.ending = "opening the connection", SPOKE
    if tcp.ended_time is not None and abs(tcp.ended_time - end) < _AT_ONCE:
        _note_hang_up(incident, flow, 1 - side)
    unanswered = (
        server.sent + server.acked == 0 and 0 < client.sent <= client.acked <= _LARGEST_OPENING
    )
    incident.detail = (GAPPED if unanswered and incident.ending == GAVE_UP else GUESSED,)
    return incident


def is_expected(flow: TcpFlow, silence: Incident) -> bool:
    """A startd answers a claim once it has preempted, and a negotiator between its cycles."""
    if silence.ending != SPOKE and silence.ending is not None:
        return False
    if silence.note == "claim request":
        return silence.start - flow.start < LEAST_STALL
    return flow.command == "RESCHEDULE" and silence.daemon == "negotiator"


def _turn_is_known(flow: TcpFlow, wait: Wait) -> bool:
    """Past a cut or a gap, any message may be taken for a step of the handshake."""
    if not _hears_both(flow):
        return False
    if saw_all(flow, content=True):
        return True
    return wait.placed and (_is_opening(wait) or (wait.is_owed and not wait.handshake))


def _is_opening(wait: Wait) -> bool:
    return wait.after == "DC_AUTHENTICATE" or wait.after == "security policy"


def _hears_both(flow: TcpFlow) -> bool:
    return flow.tcp.sides[0].packets > 0 and flow.tcp.sides[1].packets > 0


def _was_delivered(flow: TcpFlow, wait: Wait) -> bool:
    """Data that was never sent again arrived, even if the capture lacks its acknowledgement."""
    asker = flow.direction(wait.asker)
    if asker.acked == asker.sent:
        return True
    return asker.acked < asker.sent and asker.last_repair_time < wait.start


def _note_hang_up(silence: Incident, flow: TcpFlow, silent: int) -> None:
    if flow.tcp.ended_by is not None:
        silence.ending = HUNG_UP if flow.tcp.ended_by == silent else GAVE_UP
        silence.end_frame = flow.tcp.ended_frame


def _silence(flow: TcpFlow, wait: Wait, end: int) -> Incident:
    incident = on_flow(kinds.SILENCE, flow, 1 - wait.silent, wait.start, end, wait.start_frame)
    incident.note = wait.after
    if not _is_opening(wait) and not saw_all(flow, content=True):
        incident.detail = (GAPPED,)
    return incident
