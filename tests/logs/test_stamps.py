import pytest

from condorcap.errors import CondorcapError
from condorcap.logs.reader import open_logs
from tests.logs.samples import ns, opened, refusal, save

S, MS = 10**9, 10**6
T = ns(2019, 3, 26, 9, 39, 24)


@pytest.mark.parametrize(
    ("stamp", "time", "before", "after", "absolute"),
    [
        ("3/26 09:39:24", T, 0, S, False),
        ("03/26 09:39:24", T, 0, S, False),
        ("03/26/19 09:39:24", T, 0, S, False),
        ("03/26/19 09:39:24 ", T, 0, S, False),
        ("03/26/19 09:39:24.351", T + 351 * MS, MS // 2, MS // 2, False),
        ("03/26/19 09:39:24 .351", T + 351 * MS, MS // 2, MS // 2, False),
        ("03/26/19 09:39:23.1000", T, MS // 2, MS // 2, False),
        ("03/26/2019 09:39:24 PM", T + 12 * 3600 * S, 0, S, False),
        ("2019-03-26T15:09:24+0530", T, 0, S, True),
        ("1553593164", T, 0, S, True),
        ("1553593164.351", T + 351 * MS, MS // 2, MS // 2, True),
        ("(1553593164)", T, 0, S, True),
    ],
)
def test_daemon_stamps(tmp_path, stamp, time, before, after, absolute):
    (line,) = opened(tmp_path, f"{stamp} Hello\n", T)
    assert (line.time, line.before, line.after, line.absolute) == (time, before, after, absolute)
    assert line.text == "Hello"


@pytest.mark.parametrize(
    ("stamp", "time", "after", "absolute"),
    [
        ("2019-03-26 09:39:24", T, S, False),
        ("03/26 09:39:24", T, S, False),
        ("2019-03-26 09:39:24.351", T + 351 * MS, MS, False),
        ("2019-03-26T09:39:24Z", T, S, True),
        ("2019-03-26 09:39:24.351Z", T + 351 * MS, MS, True),
    ],
)
def test_event_stamps_truncate_and_ignore_the_custom_format(tmp_path, stamp, time, after, absolute):
    (line,) = opened(tmp_path, f"001 (012.003.000) {stamp} Job\n...\n", T, "%d/%m %H:%M:%S")
    assert (line.time, line.before, line.after, line.absolute) == (time, 0, after, absolute)


@pytest.mark.parametrize("reference", [ns(2006, 12, 31, 23), ns(2007, 1, 1, 1)])
def test_year_across_new_year(tmp_path, reference):
    log = opened(tmp_path, "12/31 23:59:59 old\n1/1 00:00:01 new\n", reference)
    assert [line.time for line in log] == [ns(2006, 12, 31, 23, 59, 59), ns(2007, 1, 1, 0, 0, 1)]


@pytest.mark.parametrize("reference", [ns(2008, 3, 1), ns(2009, 1, 2), ns(2007, 12, 1)])
def test_leap_day_without_a_year(tmp_path, reference):
    (line,) = opened(tmp_path, "2/29 12:00:00 leap\n", reference)
    assert line.time == ns(2008, 2, 29, 12)


@pytest.mark.parametrize(
    ("time_format", "stamp"),
    [
        ("%d/%m/%y %H:%M:%S", "26/03/19 09:39:{}"),
        ('"%d.%m. %T "', "26.03. 09:39:{} "),
        ("%c", "Tue Mar 26 09:39:{} 2019"),
        ("[%F %r %Z]", "[2019-03-26 09:39:{} AM CET]"),
        ("%Y%m%d%H%M%S", "201903260939{}"),
        ("%b %-d %H:%M:%S %z", "Mar 26 04:39:{} -0500"),
    ],
)
def test_custom_format_beside_the_usual_ones(tmp_path, time_format, stamp):
    text = f"{stamp.format(24)} a\n> {stamp.format(25)}.500 b\n1553593166 c\n"
    log = opened(tmp_path, text, T, time_format)
    assert [(x.time - T, x.text) for x in log] == [(0, "a"), (1500 * MS, "b"), (2 * S, "c")]


@pytest.mark.parametrize("time_format", ["%H:%M:%S", "%m/%d %T %Q", "%F %T %Y", "iso", "%F %T %"])
def test_unusable_format(tmp_path, time_format):
    with pytest.raises(CondorcapError, match="--log-time-format"):
        open_logs([save(tmp_path, "x")], T, time_format)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("26/03/19 09:39:24 a\n", "'26/03/19 09:39:24' on line 1"),
        ("03/04/19 09:39:24 a\n", "ambiguous"),
        ("Tue Mar 26 09:39:24 2019 a\n", "no line with a known time format"),
    ],
)
def test_dates_that_need_the_option(tmp_path, text, cause):
    warning = refusal(tmp_path, text, ns(2019, 4, 3, 9))
    assert cause in warning
    assert "--log-time-format" in warning


def test_long_log_may_start_on_the_mirrored_date(tmp_path):
    text = "03/04/19 09:39:24 a\n" * 300 + "04/03/19 09:39:24 b\n"
    log = opened(tmp_path, text, ns(2019, 4, 3, 9))
    assert (len(list(log)), log.warnings) == (301, [])


def test_one_damaged_date_costs_its_line(tmp_path):
    log = opened(tmp_path, "03/26/19 09:39:24 a\n" * 9 + "93/26/19 09:39:24 b\n", T)
    assert (len(list(log)), log.lines_skipped) == (9, 1)
    assert "line 10" in log.warnings[0]
