import pytest

from dissectors import limits
from dissectors.cedar.classad import ClassAd, literal, salvage
from dissectors.cedar.commands import command_name
from dissectors.cedar.context import Context
from dissectors.cedar.secrets import Secret, redact_attribute, redact_text
from dissectors.cedar.sinful import parse_sinful
from dissectors.cedar.values import Malformed, Reader
from tests.wire import ad, integer, string

KEY = "5bbc0d54b7805d437d1e0a87313248fb386447d1e13343ca25530742518a028c"
PUBLIC = "<10.0.0.1:9618?CCBID=10.0.0.2:9618%3fsock%3dcollector#7&sock=startd_1>#1798198149#4"


@pytest.mark.parametrize("value", [0, 1, -1, 60010, -(2**24) - 1, 2**24, 2**63 - 1, -(2**63)])
def test_integers(value):
    assert Reader(integer(value)).integer() == value


def test_double_is_a_fraction_and_an_exponent():
    assert Reader(integer(2**30) + integer(3)).double() == pytest.approx(4.0)


def test_strings_plain_null_and_prefixed():
    reader = Reader(string("a") + b"\xad" + string("b"))
    assert [reader.string() for _ in range(3)] == ["a", "", "b"]
    reader = Reader(integer(3) + string("ab") + integer(1) + b"\xad", prefixed=True)
    assert [reader.string(), reader.string(), reader.remaining] == ["ab", "", 0]


@pytest.mark.parametrize("read", ["integer", "string", "ad", "double"])
def test_a_value_cut_short_is_malformed(read):
    with pytest.raises(Malformed):
        getattr(Reader(b"abc"), read)()


def test_names_ignore_case_and_spaces_and_the_later_duplicate_wins():
    found = Reader(ad("Cpus = 1", "CpusUsed = 9", "cpus=2", 'Name  =  "a"')).ad()
    assert (found.integer("CPUS"), found.text("name"), found.text("Cpu")) == (2, "a", None)


def test_old_releases_put_the_types_after_the_attributes():
    found = Reader(ad("A = 1", types=("Machine", "(unknown type)"))).ad()
    assert found.items() == [("A", "1"), ("MyType", '"Machine"')]


def test_the_secret_marker_is_not_counted():
    data = integer(2) + b"".join(map(string, ["ZKM", 'ClaimId = "x"', "B = 2", "", ""]))
    reader = Reader(data)
    assert reader.ad().items(True) == [("ClaimId", '"x"'), ("B", "2")]
    assert reader.remaining == 0


def test_an_enciphered_secret_is_passed_over_with_the_name_it_blurs():
    ciphertext = bytes(range(128, 160)) + b"\0\x91x"
    data = integer(4) + b"A = 1\0ZKM\0" + ciphertext + b"Bee = 2\0Sea = 3\0\0\0"
    reader = Reader(data)
    found = reader.ad()
    assert (found.items(), found.partial, reader.remaining) == ([("A", "1"), ("Sea", "3")], True, 0)


def test_too_many_attributes_is_refused_and_counted():
    context = Context(limits.Overruns())
    with pytest.raises(Malformed):
        Reader(integer(limits.AD_ATTRIBUTES + 1) + b"A = 1\0", 0, False, context).ad()
    assert context.overruns.counts == {"attributes per ad": 1}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("12", 12), ("-0.5", -0.5), ("1E3", 1000.0), ("TRUE", True), ("undefined", None),
        (r'"say \"hi\""', 'say "hi"'), (r'"C:\dir\"', "C:\\dir\\"), ('"a" + "b"', '"a" + "b"'),
        ("{ 1, 2 }", "{ 1, 2 }"), ("1e999", "1e999"), ("9" * 5000, "9" * 5000),
    ],
    ids=lambda one: str(one)[:12],
)  # fmt: skip
def test_literals_become_values_and_expressions_stay_text(text, value):
    assert literal(text) == value


def test_salvage_drops_attributes_that_a_hole_cuts():
    pieces = [f'{KEY[20:]}"\0Whole = 1\0ClaimId = "{PUBLIC}#{KEY[:9]}'.encode()]
    assert salvage(pieces).items(True) == [("Whole", "1")]


@pytest.mark.parametrize(
    "entry",
    [
        f'ClaimId = "{PUBLIC}#{KEY}"',
        f'claimid = "{KEY}"',
        f'_condor_PrivAnything = "{KEY}"',
        f'TransferKey = "1#{KEY}"',
        f'ChildClaimIds = {{ "{KEY}", "{KEY}" }}',
        f'Nested = [ A = 1; Token = "{KEY}" ]',
        f'Harmless = "{PUBLIC}#[Encryption=\\"YES\\";]{KEY}"',
        f'Environment = "TOKEN_FILE=x BEARER=eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.{KEY}"',
        f'Unclosed = [ ClaimId = "{KEY}',
    ],
)
def test_secrets_are_redacted_by_name_and_by_shape(entry):
    found = ClassAd(string(entry))
    assert KEY[-16:] not in str(found.items())
    assert KEY in str(found.items(show_secrets=True))


def test_redaction_keeps_what_is_public():
    assert redact_attribute("ClaimId", f'"{PUBLIC}#{KEY}"') == f'"{PUBLIC}#..."'
    assert redact_attribute("PublicClaimId", f'"{PUBLIC}#..."') == f'"{PUBLIC}#..."'
    assert redact_attribute("GPUs_Capability", "7.5") == "7.5"
    assert redact_text(PUBLIC) == PUBLIC


def test_a_claim_id_of_6x_is_all_secret():
    assert Secret("<10.0.0.1:4000>#1150000000#3").shown(False) == "[redacted]"


def test_sinful_strings():
    address = parse_sinful(
        "<[FD00:77:2:0::10]:9618?addrs=10.0.0.1-9618+[fd00-77-2--10]-9618&alias=a.test&noUDP"
        "&CCBID=10.0.0.2:9618%3fsock%3dcollector#7&sock=startd_7>"
    )
    assert address.endpoints == [("fd00:77:2::10", 9618), ("10.0.0.1", 9618)]
    assert (address.alias, address.sock, address.parameters["noUDP"]) == ("a.test", "startd_7", "")
    assert [(one.host, one.sock, id_) for one, id_ in address.brokers] == [
        ("10.0.0.2", "collector", "7")
    ]


@pytest.mark.parametrize("text", ["", "10.0.0.1:1", "<10.0.0.1:99999>", "<[::g]:1>", "<[1:2]:1>"])
def test_what_is_not_a_sinful_string(text):
    assert parse_sinful(text) is None


def test_a_reused_number_is_named_by_the_peers_version():
    assert command_name(53, "7.8.1") == "QUERY_QUILL_ADS"
    assert command_name(53, "23.9.6") == command_name(53) == "QUERY_MULTIPLE_ADS"
    assert command_name(442, "6.8.3") == "REQUEST_CLAIM"
    assert command_name(99999) == "UNKNOWN_99999"
