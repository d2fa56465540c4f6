import json
import re

import pytest

from condorcap.errors import CondorcapError
from condorcap.logs.collector_ads import read_collector_ads
from tests.logs.samples import save
from tests.logs.test_pasted import each_line, wrapped
from tests.recordings import PCAPS, truth

STATUS = PCAPS / "udp-overflow/condor_status.txt"
FORMS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "terminal": lambda text: f"[me@cm ~]$ condor_status -any -long\n{text.strip()}\n[me@cm ~]$ ",
    "quoted": lambda text: "You wrote:\n" + each_line("> > {line}")(text) + "Thanks\n",
    "indented": lambda text: each_line("  {line} ")(text).replace(" ", "\xa0"),
    "wrapped": wrapped(72, "> "),
    "curly quotes": lambda text: re.sub(r'(?m)= "(\w*)"$', "= \u201c\\1\u201d", text),
}


@pytest.mark.parametrize("path", sorted(PCAPS.glob("*/condor_status.txt")), ids=str)
def test_recorded_output(path):
    text = path.read_text()
    ads = read_collector_ads(path)
    assert [ad["name"] for ad in ads] == re.findall(r'(?m)^Name = "(.*)"', text)
    lost = [ad["updateslost"] for ad in ads if "updateslost" in ad]
    assert lost == [int(count) for count in re.findall(r"(?m)^UpdatesLost = (\d+)", text)] != []
    assert sum(map(len, ads)) == len(re.findall(r"(?m)^\w+ = ", text))


@pytest.mark.parametrize("form", FORMS)
def test_same_as_the_clean_output(tmp_path, form):
    assert read_collector_ads(save(tmp_path, FORMS[form](STATUS.read_text()))) == (
        read_collector_ads(STATUS)
    )


def test_output_narrowed_by_grep(tmp_path):
    text = 'Name = "a"\nUpdatesLost = 1\nName = "b"\nUpdatesLost = 2\n'
    assert read_collector_ads(save(tmp_path, text)) == [
        {"name": "a", "updateslost": 1},
        {"name": "b", "updateslost": 2},
    ]


@pytest.mark.parametrize("indent", [None, 2])
def test_json(tmp_path, indent):
    ad = {"Name": 'a"b', "Load": 0.5, "On": True, "No": None, "Start": "/Expr(x > 1)/", "L": [1, 2]}
    text = f"$ condor_status -any -json\n{json.dumps([ad], indent=indent)}\n$ "
    assert read_collector_ads(save(tmp_path, text)) == [
        {"name": 'a"b', "load": 0.5, "on": True, "no": None, "start": "x > 1", "l": "{ 1,2 }"}
    ]


def test_secrets_are_dropped(tmp_path):
    claim_id = truth("secure-token")["claim_ids"][0]
    ad = {"Name": "a", "_condor_PrivRemoteAdminCapability": claim_id, "Other": claim_id}
    long_form = "".join(f"{name} = {json.dumps(value)}\n" for name, value in ad.items())
    for text in (long_form, json.dumps([ad])):
        assert read_collector_ads(save(tmp_path, text)) == [
            {"name": "a", "other": claim_id.rpartition("#")[0] + "#..."}
        ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no collector ads"),
        ("Name      OpSys  Arch   State\nslot1@a   LINUX  X86_64 Unclaimed\n", "no collector ads"),
        ("CONDOR_HOST = cm\nDAEMON_LIST = MASTER\n", "no collector ads"),
        ('[\n{\n"Name": "a",\n', "damaged JSON"),
        ("[\n" * 5000, "damaged JSON"),
    ],
    ids=["empty", "table", "configuration", "cut", "deep"],
)
def test_no_ads(tmp_path, text, cause):
    with pytest.raises(CondorcapError, match=f"{cause}.*condor_status -any -long"):
        read_collector_ads(save(tmp_path, text))
