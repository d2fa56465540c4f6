import re

import pytest

from condorcap.logs.reader import open_logs
from dissectors.cedar.secrets import redact_line
from tests import commands
from tests.logs.samples import RECORDED, text_of
from tests.recordings import PCAPS, SHARED, needs_shared, truth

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
        f"slot1@eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.{SECRET}",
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


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Failed to transfer https://ann:s3cr3t@host/f?X-Amz-Signature=s3cr3t now", "@host/f?"),
        ("s3://KEY:s3/cr3t@s3cr3t@bucket/f", "@bucket/f"),
        ("https://s3cr3t@host/a,osdf:///b?s3cr3t", "@host/a"),
        ("https://host/f#s3cr3t", "https://host/f"),
        (r"https:\/\/ann:s3cr3t@host\/f?a=1&b=s3cr3t", "@host"),
        ("writing file data.tar?sv=1&sig=s3cr3t failed", "data.tar?[redacted] failed"),
        ('Environment = "A=1 B=s3cr3t"', "Environment = "),
        ('[ OrigArgs = "-p \\"s3cr3t\\""; ProcId = 1 ]', "ProcId = 1"),
        ("Env = A=1 B=s3cr3t\nC=s3cr3t", "Env = "),
        ("About to exec /bin/job -p s3cr3t", "/bin/job"),
        ("Using wrapper /bin/w to exec /bin/job s3cr3t", "/bin/w"),
        ("Attempting to run: docker create -e A=s3cr3t image", "to run"),
        ("Create_Process(/bin/job,-p s3cr3t, ...) failed: (errno=2: 'No')", "failed: (errno=2"),
        ("Failed to execute '/bin/job' with arguments s3cr3t: (errno=2: 'No')", "(errno=2"),
        ("setting AWS_SECRET_ACCESS_KEY=s3cr3t for it", "for it"),
        ('Owner == "ann" && Arguments =?= "s3cr3t"', '"ann"'),
        ('regexp("s3cr3t", MY.Env) && Cpus > 1', "Cpus > 1"),
    ],
)
def test_urls_environments_and_arguments(text, kept):
    assert "cr3t" not in redact_line(text)
    assert kept in redact_line(text)
    assert redact_line(redact_line(text)) == redact_line(text)


@pytest.mark.parametrize("mark", ["\n", "=\n", "\n> ", " \n", "!\n "])
@pytest.mark.parametrize("policy", ["", '[Encryption="YES";CryptoMethods="AES";]'])
def test_a_claim_id_broken_at_any_point(tmp_path, mark, policy):
    secret = "abcdef" * 10 + "abcd"
    start = "12/25/26 11:39:10 Error: can't find resource with ClaimId (<10.0.0.1:9618?sock=s_1>"
    whole = f"{start}#1798199108#1#{policy}{secret}) for 444"
    cuts = range(len(start) - 2, len(whole))
    log = tmp_path / "StartLog"
    log.write_text("".join(f"{whole[:cut]}{mark}{whole[cut:]}\n" for cut in cuts))
    lines = list(open_logs([log], RECORDED)[0][0])
    assert len(lines) == len(cuts)
    for line in lines:
        for text in (line.text, f"{line.text}\n{line.continuation}"):
            assert not re.search("ab|bc|cd|de|ef", redact_line(text)), text


@needs_shared
@pytest.mark.parametrize("name", ["url-password.txt", "mailed-claim-id.txt"])
def test_no_command_shows_the_samples_secrets(name):
    given = (SHARED / "corpus/dns-stall-server/exec1.pcap", "--log", SHARED / "inputs" / name)
    timeline = commands.text("timeline", *given, "--all", "--format", "json")
    assert "@host/f?" in timeline or "find resource" in timeline
    shown = timeline + commands.text("analyze", *given, "--format", "html")
    assert not re.search("s3cr3t|e56af|f9f3950e|4764179f", shown)


@needs_shared
def test_a_job_environment_is_shown_only_on_request():
    given = ("messages", SHARED / "inputs/job-environment.pcap.zst", "--format", "json")
    assert "s3cr3t" not in commands.text(*given)
    assert "s3cr3t" in commands.text(*given, "--show-secrets")
