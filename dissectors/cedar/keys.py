"""The session keys that an administrator supplied."""

from __future__ import annotations


class KeyMaterial:
    def __init__(self) -> None:
        self.keys: dict[bytes, str | None] = {}  # with the session that each was logged for
        self.claim_ids: set[str] = set()

    def add_key(self, key: bytes, session_id: str | None) -> None:
        self.keys[key] = session_id or self.keys.get(key)

    def add_claim_id(self, claim_id: str) -> None:
        self.claim_ids.add(claim_id)

    def __len__(self) -> int:
        return len(self.keys) + len(self.claim_ids)
