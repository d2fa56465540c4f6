"""Wires the stages together, for the commands and for the Python API alike."""
