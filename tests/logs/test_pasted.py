import textwrap

import pytest

from tests.logs.samples import opened, recorded

STAMP = "12/25/26 11:29:22"


def each_line(form):
    def change(text):
        lines = enumerate(text.splitlines(), 1)
        return "".join(form.format(n=n, line=line) + "\n" for n, line in lines)

    return change


def wrapped(width, quote=""):
    def change(text):
        options = {"break_long_words": False, "break_on_hyphens": False, "expand_tabs": False}
        parts = [
            part
            for line in text.splitlines()
            for part in textwrap.wrap(line, width, replace_whitespace=False, **options) or [""]
        ]
        return "".join(f"{quote}{part}\n" for part in parts)

    return change


FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "nuls after a crash": lambda text: "\0" * 300_000 + text,
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "no final newline": str.rstrip,
    "trailing spaces": each_line("{line}  "),
    "quoted": each_line("> > {line}"),
    "quoted tightly": each_line(">>{line}"),
    "indented": each_line("    {line}"),
    "grep": each_line("/var/log/condor/Some-Log.old:{line}"),
    "grep -n": each_line("> SomeLog:{n}:{line}"),
    "grep -n, one file": each_line("{n}:{line}"),
    "grep context": each_line("SomeLog-{n}-{line}"),
    "grep colours": each_line("\x1b[35m\x1b[KSomeLog\x1b[m\x1b[K:{line}"),
    "cat -n": each_line("{n:6}\t{line}"),
    "pdsh": each_line("exec1: {line}"),
    "wrapped": wrapped(72),
    "wrapped and quoted": wrapped(76, "> "),
    "in a mail": lambda text: f"Date: 2026-12-26 10:00:00 UTC\n\nHi,\n\n{text}\nAny idea?\n",
}
LOGS = [
    ("healthy-clear", "submit", "ShadowLog.xz"),
    ("healthy-clear", "submit", "job.log"),
    ("ipv6-skew", "cm", "CollectorLog.xz"),
]


def content(log):
    return [
        (x.time, x.pid, x.job, x.slot, x.event, x.text.split(), x.continuation.split()) for x in log
    ]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("source", LOGS, ids=lambda source: source[2])
def test_same_as_the_clean_log(tmp_path, source, form):
    text = "".join(recorded(*source).splitlines(keepends=True)[:250])
    assert content(opened(tmp_path, FORMS[form](text))) == content(
        opened(tmp_path, text, name="clean")
    )


def test_one_paste_of_several_logs(tmp_path):
    log = opened(
        tmp_path,
        f"{STAMP} a\nC:\\condor\\log\\StartLog:7:{STAMP} b\n--\nShadowLog:{STAMP} ** PID = 5\n"
        f"\n==> log/SchedLog <==\n{STAMP} d\n",
    )
    origins = [line.origin for line in log]
    assert origins == [None, "C:\\condor\\log\\StartLog", "ShadowLog", "log/SchedLog"]
    assert [(log.writer(origin).daemon, log.writer(origin).pid) for origin in origins] == [
        (None, None),
        ("startd", None),
        ("shadow", 5),
        ("schedd", None),
    ]


def test_prose_is_skipped_and_counted(tmp_path):
    log = opened(
        tmp_path,
        f"On Friday you wrote:\n> > {STAMP} condor_read(): timeout reading 5 bytes from\n"
        "> <A.B.C.D:41444>.\n> That is the shadow\n> giving up.\n> >\n"
        f"> > {STAMP} IO: Failed to read packet header from the peer\nDoes it recur?\n"
        f"> > {STAMP} Done\n> > [...]\n> > and so on\n",
    )
    assert [(line.text, line.continuation) for line in log] == [
        ("condor_read(): timeout reading 5 bytes from <A.B.C.D:41444>.", ""),
        ("IO: Failed to read packet header from the peer", ""),
        ("Done", ""),
    ]
    assert (log.lines_read, log.lines_skipped) == (11, 6)


def test_break_inside_an_address(tmp_path):
    message = "attempt to connect to <10.0.0.1:9618?addrs=10.0.0.1-9618&sock=startd_1> failed"
    line = f"{STAMP} {message}"
    (found,) = opened(tmp_path, f"{line[:72]}\n{line[72:]}\n")
    assert found.text == message


def test_stray_bytes(tmp_path):
    log = opened(tmp_path, b"\xff\x01" + STAMP.encode() + b" caf\xe9\n")
    assert [line.text for line in log] == ["caf\ufffd"]
