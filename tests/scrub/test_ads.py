from hypothesis import given
from hypothesis import strategies as st

from condorcap.scrub.ads import Ads
from tests.wire import integer

ATTRIBUTES = [b"A = 1", b"A = 12", b'B = "x"', b'B = "xy"', b'C = "<a>"', b'D = x"']
ODD = [b"ZKM", b"", b'"', b"no attribute"]


@given(st.lists(st.lists(st.sampled_from(ATTRIBUTES * 5 + ODD), max_size=8), max_size=8))
def test_an_ad_comes_out_as_its_attributes_do_whatever_came_before(bodies):
    ads = Ads(bytes.swapcase)
    for body in bodies:
        entries = b"".join(entry + b"\0" for entry in [b"A = 1", *body, b"Z = 1"])
        data, parts = integer(len(body) + 2) + entries + b"\0\0", []
        end = ads.add_plain(data, 0, parts)
        if set(body).isdisjoint(ODD):
            assert (end, b"".join(parts)) == (len(data), data[:8] + data[8:].swapcase())
        else:  # it may be taken up to two empty strings, and no further
            assert b"".join(parts).lower() == data[:end].lower()
            assert end == 0 or data[:end].count(b" = ") == data[8 : end - 2].count(b"\0")
