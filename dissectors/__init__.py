"""Bytes in, typed events out. Nothing here does I/O or passes judgement."""
