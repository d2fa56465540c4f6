"""The packet pass and its measurements."""
