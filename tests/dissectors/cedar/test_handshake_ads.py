from dissectors.cedar.context import Context
from dissectors.cedar.handshake_ads import names_of, policy_of, request_of, verdict_of
from dissectors.cedar.message import Message
from dissectors.limits import Overruns
from tests.wire import integer

RESUMED = b'UseSession = "YES"'


def message(context, payload):
    made = Message(context, 0, 0, 1, 0)
    made.payload = payload
    return made


def ad(context, *lines, end=b"\0\0"):
    return message(context, integer(len(lines)) + b"".join(line + b"\0" for line in lines) + end)


def test_ads_that_differ_only_in_their_nonce_are_read_once():
    context = Context(Overruns())
    first, second = (
        request_of(ad(context, RESUMED, b'Nonce = "%b"' % nonce, b'Sid = "a"'))
        for nonce in (b"xx", b"yy")
    )
    assert first is second
    assert second.session_id == "a"


def test_any_other_difference_is_seen():
    context = Context(Overruns())
    wanted = [(1, "a"), (1, "b"), (2, "b"), *[(n, "c") for n in range(100, 200)]] * 2
    requests = [
        request_of(
            ad(context, b"Command = %d" % n, RESUMED, b'Nonce = "x"', b'Sid = "%b"' % sid.encode())
        )
        for n, sid in wanted
    ]
    assert [(one.command, one.session_id) for one in requests] == wanted


def test_an_attribute_in_the_place_of_a_long_nonce_is_seen():
    context = Context(Overruns())
    short, long = b'Nonce = "x"\0Command = 7', b'Nonce = "xxxxxxxxxxxxx"'
    assert len(short) == len(long)
    assert request_of(ad(context, long, b"Enact = true")).command is None
    assert request_of(ad(context, short, b"Enact = true")).command == 7


def test_the_same_bytes_may_be_read_as_a_policy_and_as_a_verdict():
    context = Context(Overruns())
    for _ in range(2):
        assert policy_of(ad(context, b'ReturnCode = "DENIED"')).is_verdict
        assert verdict_of(ad(context, b'ReturnCode = "DENIED"')).code == "DENIED"


def test_an_ad_that_is_cut_short_stays_partial():
    context = Context(Overruns())
    assert not request_of(ad(context, b"Command = 1", b'Nonce = "x"')).partial
    assert request_of(ad(context, b"Command = 1", b'Nonce = "x"', end=b"")).partial


def test_names_that_a_cut_reaches_are_not_taken_for_earlier_ones():
    context = Context(Overruns())
    whole = b"startd_1\0SHADOW <10.0.0.1:9618>\0" + integer(20) + integer(0)
    assert names_of(message(context, whole)) == ("startd_1", "SHADOW <10.0.0.1:9618>", "SHADOW")
    assert names_of(message(context, b"startd_1\0SHA")) == ("startd_1", None, None)
    assert names_of(message(context, b"a\0TOOL\0"))[0] == "a"
    assert names_of(message(context, b"b\0TOOL\0"))[0] == "b"
