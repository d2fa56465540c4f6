"""What all the decoders of one capture share."""

from __future__ import annotations

from dissectors.cedar.ciphers import Keyring
from dissectors.cedar.repeats import Repeats
from dissectors.limits import Overruns


class Context:
    def __init__(self, overruns: Overruns, keyring: Keyring | None = None) -> None:
        self.overruns = overruns
        self.keyring = keyring
        self.stream_bytes = 0  # held in unfinished TCP messages and in searches for a frame
        self.datagram_bytes = 0  # held in unfinished UDP messages
        self.forget_openings()

    def forget_openings(self) -> None:
        """Empties what `handshake_ads` keeps so as not to read it again."""
        self.handshakes = Repeats()
        self.shared_port_names: dict[bytes, tuple[str | None, str | None, str | None]] = {}
