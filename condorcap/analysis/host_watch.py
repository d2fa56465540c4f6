"""Follows the kernel's counters of drops in this host, as increases since the start."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from condorcap.analysis.evidence.kernel import KernelCounters
from condorcap.capture import kernel


class _Increase:
    """Of a counter that may be unreadable at times, and may wrap."""

    def __init__(self) -> None:
        self._last: int | None = None
        self._total: int | None = None

    def given(self, value: int | None) -> int | None:
        if value is not None:
            step = 0 if self._last is None else max(value - self._last, 0)
            self._last, self._total = value, (self._total or 0) + step
        return self._total


class HostWatch:
    """The collector's sockets are the UDP sockets on `ports`. One that closes keeps its drops."""

    def __init__(self, ports: Sequence[range], proc: Path = Path("/proc")) -> None:
        self._ports, self._proc = ports, proc
        self._addresses = kernel.own_addresses()
        self._errors, self._overflows = _Increase(), _Increase()
        self._drops: int | None = None
        self._seen = {one.inode: one.drops for one in kernel.udp_sockets(proc, ports)}
        self._dropping = 0  # the inode of the socket that last dropped most
        self.read()

    def read(self) -> KernelCounters:
        sockets = kernel.udp_sockets(self._proc, self._ports)
        steps = {one.inode: (one.drops - self._seen.get(one.inode, 0)) % 2**32 for one in sockets}
        self._seen = {one.inode: one.drops for one in sockets}
        if sockets:
            self._drops = (self._drops or 0) + sum(steps.values())
        if any(steps.values()):
            self._dropping = max(steps, key=steps.__getitem__)
        worst = max(sockets, key=lambda one: (one.inode == self._dropping, one.queue), default=None)
        return KernelCounters(
            socket_drops=self._drops,
            receive_buffer_errors=self._errors.given(kernel.receive_buffer_errors(self._proc)),
            listen_overflows=self._overflows.given(kernel.listen_overflows(self._proc)),
            socket_queue=None if worst is None else worst.queue,
            receive_buffer=None if worst is None else kernel.receive_buffers().get(worst.inode),
            rmem_max=kernel.rmem_max(self._proc),
            addresses=self._addresses,
        )
