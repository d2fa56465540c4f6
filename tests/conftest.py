import signal


def pytest_configure():
    """Children inherit an ignored signal, as under nohup or `&`, but not a handler."""
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_make_parametrize_id(val):
    """Parallel workers must agree on test names, and gzip's bytes hold the time."""
    return f"{len(val)} bytes" if isinstance(val, bytes) else None
