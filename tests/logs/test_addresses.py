import pytest

from condorcap.logs.addresses import find_addresses


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SEND [9] <0.0.0.0:7> <10.0.0.2:9618>", [("0.0.0.0", 7), ("10.0.0.2", 9618)]),
        ("<[FD00:0:0::10]:9618?noUDP&sock=startd_7_6>.", [("fd00::10", 9618)]),
        ("<10.0.0.3:1?CCBID=10.0.0.1:2%3fsock%3dcollector#1&sock=a>", [("10.0.0.3", 1)]),
        ("from <A.B.C.D:41444> to <***.0.2.8:9601>", [(None, 41444), (None, 9601)]),
        ("<xxx.xxx.1.2:9618?sock=b> <[masked]:5>", [(None, 9618), (None, 5)]),
        ("Calling Handler <DaemonCore::HandleReq> (2) bound to <?alias=cm> local:<NONE>", []),
    ],
)
def test_addresses(text, expected):
    assert find_addresses(text) == expected
