"""Text of the recorded logs, and ways to read a text as if it were a file."""

import lzma
from datetime import UTC, datetime

from condorcap.logs.reader import open_logs
from tests.recordings import logs


def ns(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp()) * 10**9


RECORDED = ns(2026, 12, 25, 11, 30)


def text_of(path):
    data = path.read_bytes()
    return (lzma.decompress(data) if path.suffix == ".xz" else data).decode()


def recorded(scenario, host, name):
    return text_of(logs(scenario, host) / name)


def save(tmp_path, content, name="pasted.txt"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def opened(tmp_path, content, reference=RECORDED, time_format=None, name="pasted.txt"):
    files, warnings = open_logs([save(tmp_path, content, name)], reference, time_format)
    assert warnings == []
    return files[0]


def refusal(tmp_path, content, reference=RECORDED):
    path = save(tmp_path, content)
    files, (warning,) = open_logs([path], reference)
    assert files == []
    assert str(path) in warning
    return warning
