import gzip
import json

import pytest

from condorcap.errors import CondorcapError
from condorcap.logs.keys import read_keys
from tests.logs.samples import save
from tests.recordings import PCAPS, logs, truth

CLAIM_IDS = truth("secure-token")["claim_ids"]
A, B = "a1" * 24, "b2" * 24


def test_collector_log_names_the_sessions():
    material, warnings = read_keys([logs("udp-loss-secure", "cm")])
    key = bytes.fromhex("77341b6ef1e836d99a30fbac22fb4c71d41e57eec8e5d57d")
    assert (material.keys[key], warnings) == ("cm:10:1798198153:1", [])


def test_starter_logs_hold_whole_keys():
    material, _ = read_keys([logs("secure-keys", "exec1")])
    whole = [key for key in material.keys if len(key) == 32]
    assert sorted(key[:4].hex() for key in whole) == ["de537f4c", "f46ee4a5"]
    assert all(key[:24] in material.keys for key in whole)  # as KEYPRINTF printed them
    assert material.claim_ids == set()


def test_interleaved_processes_and_wrapped_lines(tmp_path):
    text = (
        "1 (1.0) (14): SECMAN: found cached session id one for {<a>,<1>}.\n"
        "1 (1.1) (15): DC_AUTHENTICATE: encryption enabled with key id two (but off).\n"
        f"1 (1.0) (14): KEYPRINTF: [32] {A}\r\n"
        f"> 1 (1.1) (15): KEYPRINTF: [24]\n> {B}\n"
        f"1 (1.0) (14): KEYPRINTF: [16] {'c3' * 16}\n"
        "1 (1.0) (14): KEYPRINTF: [NULL]\n"
        f"1 (1.0) (14): KEYPRINTF: [24] {'d4' * 9}"
    )
    path = save(tmp_path, text)
    material, warnings = read_keys([path])
    assert {key.hex(): name for key, name in material.keys.items()} == {
        A: "one",
        B: "two",
        "c3" * 16: None,
    }
    assert warnings == [f"{path}: the key on line 8 is cut short"]


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(CLAIM_IDS),
        "\ufeff" + " \r\n".join(CLAIM_IDS),
        ",".join(CLAIM_IDS),
        json.dumps(CLAIM_IDS),
        (PCAPS / "secure-token/truth.json").read_text(),
        "\n".join(f"ClaimId = {json.dumps(claim_id)}" for claim_id in CLAIM_IDS),
        "\n".join('slot1,"' + claim_id.replace('"', '""') + '"' for claim_id in CLAIM_IDS),
        gzip.compress("\n".join(f"> 6/16 13:54:33 Got {each}." for each in CLAIM_IDS).encode()),
    ],
    ids=["lines", "windows", "commas", "json", "truth", "ad", "csv", "log"],
)
def test_claim_ids(tmp_path, content):
    material, warnings = read_keys([save(tmp_path, content)])
    assert (material.claim_ids, warnings) == (set(CLAIM_IDS), [])


def test_no_keys_anywhere(tmp_path):
    public = save(tmp_path, CLAIM_IDS[0].rpartition("#")[0] + "#...\n")
    for path in (public, logs("healthy-clear", "exec1")):
        with pytest.raises(CondorcapError, match=r"no keys in .*SEC_DEBUG_PRINT_KEYS.*D_NETWORK:2"):
            read_keys([path])


def test_keyless_path_beside_keys_is_a_warning(tmp_path):
    keyless = save(tmp_path, "nothing\n", "keyless")
    material, (warning,) = read_keys([keyless, save(tmp_path, CLAIM_IDS[0])])
    assert len(material) == 1
    assert warning.startswith(f"no keys in {keyless}:")


def test_unreadable_file_is_an_error_unless_found_in_a_folder(tmp_path):
    good = save(tmp_path, CLAIM_IDS[0], ".startd_claim_id.slot1")
    bad = save(tmp_path, CLAIM_IDS[1].encode("utf-16"))
    with pytest.raises(CondorcapError, match="UTF-16"):
        read_keys([good, bad])
    with pytest.raises(CondorcapError, match="No such file"):
        read_keys([good, tmp_path / "missing"])
    material, (warning,) = read_keys([tmp_path])
    assert material.claim_ids == {CLAIM_IDS[0]}
    assert "UTF-16" in warning
