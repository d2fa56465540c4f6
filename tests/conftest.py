def pytest_make_parametrize_id(val):
    """Parallel workers must agree on test names, and gzip's bytes hold the time."""
    return f"{len(val)} bytes" if isinstance(val, bytes) else None
