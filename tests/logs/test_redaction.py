import re

import pytest

from condorcap.logs.reader import open_logs
from condorcap.logs.redaction import redact_line
from tests.logs.samples import RECORDED, text_of
from tests.recordings import PCAPS, truth

SECRET = "5ec2e7" * 8


@pytest.mark.parametrize("scenario", ["secure-keys", "secure-blowfish", "udp-loss-secure"])
def test_no_recorded_key_survives(scenario):
    files, _ = open_logs([PCAPS / scenario / "logs"], RECORDED)
    raw = "\n".join(text_of(log.path) for log in files)
    keys = set(re.findall(r"(?:KEYPRINTF: \[\d+\]|remaining sock info:) (\w+)", raw))
    assert keys
    texts = {part for log in files for line in log for part in (line.text, line.continuation)}
    shown = "\n".join(map(redact_line, texts)).lower()
    assert [key for key in keys if key[:8].lower() in shown or key[-8:].lower() in shown] == []
    assert not re.search(r"init key [0-9a-f]", shown)


def test_recorded_claim_ids_keep_their_public_part():
    for claim_id in truth("secure-token")["claim_ids"]:
        public = claim_id.rpartition("#")[0]
        assert redact_line(f"Received match {claim_id} now") == f"Received match {public}#... now"


@pytest.mark.parametrize(
    "text",
    [
        f"KEYPRINTF: [24]\n{SECRET}",
        f"KEYPRINTF: [24] {SECRET[:20]} {SECRET[20:]}",
        "DUMP : about to init key 5e c2 e7 5e.",
        f"SOCK: receiving more StreamCryptoState: 0100*{SECRET.upper()}*1*",
        f"SERIALIZE: consuming 0 hex bytes of vector data from  *48*{SECRET.upper()}*.",
        f'Env = CONDOR_PRIVATE_INHERIT=SessionKey:ab12#[Encryption="YES";]{SECRET} A=1',
        f"Env = CONDOR_PRIVATE_INHERIT=FamilySessionKey:family:ab12#{SECRET}",
        f"FileTransfer::UploadFiles: sent TransKey=1#{SECRET}",
        f"FileTransfer::HandleCommands read transkey=1#{SECRET}",
        f'TransferKey = "1#{SECRET}"',
        f"CCB: received wrong connect id ({SECRET}) from target daemon",
        f"token eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.{SECRET}",
    ],
)
def test_secret_shapes(text):
    assert not re.search("5e|c2|e7", redact_line(text), re.IGNORECASE)


@pytest.mark.parametrize("host", ["10.0.0.1", "A.B.C.D"])
def test_old_claim_id_is_secret_as_a_whole(host):
    assert redact_line(f"match <{host}:9601>#1150000000#17.") == f"match <{host}:9601>#...."


@pytest.mark.parametrize(
    "text",
    [
        "using session <10.0.0.1:9618?sock=a>#1798198148#1 for {<10.0.0.1:9618>,<442>}.",
        "Received match <10.0.0.1:9618>#1798198148#12#...",
        f"found cached session id family:{SECRET} for",
        "KEYPRINTF: [NULL]",
    ],
)
def test_public_text_is_kept(text):
    assert redact_line(text) == text
