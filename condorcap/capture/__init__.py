"""Packet sources: files, a live interface, Wireshark."""
