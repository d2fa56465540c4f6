"""Daemon logs, keys and collector ads, and how they line up with the packets."""
