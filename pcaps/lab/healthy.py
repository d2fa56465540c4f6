"""Pools with no fault on the network."""

import os
import time

from pool import Pool, sh
from settings import CLEAR, SECURE, SITE, UDP
from steps import collector_view, run_jobs, scenario


@scenario
def healthy_clear(pool: Pool) -> None:
    """Three jobs, of which two finish before the capture ends. No encryption, shared port, TCP
    updates."""
    for name in ("cm", "submit", "exec1"):
        pool.add(name, CLEAR)
        pool.capture(name)
    run_jobs(pool)


@scenario
def secure_keys(pool: Pool) -> None:
    """Three jobs, of which two finish, under default security (AES), with key material logged."""
    for name in ("cm", "submit", "exec1"):
        pool.add(
            name,
            SECURE
            + "SEC_DEBUG_PRINT_KEYS = true\nALL_DEBUG = D_CAT D_COMMAND D_NETWORK:2 D_SECURITY:2\n",
        )
        pool.capture(name)
    run_jobs(pool)


@scenario
def secure_token(pool: Pool) -> None:
    """Two jobs finish under default security: between hosts FS fails and IDTOKENS succeeds.
    truth.json lists the claim ids."""
    for name in ("cm", "submit", "exec1"):
        pool.add(name, SECURE + "ALL_DEBUG = D_CAT D_COMMAND D_SECURITY\n")
        pool.capture(name)
    pool.start()
    time.sleep(12)
    pool.submit(2, seconds=6)
    claims: set[str] = set()
    for _ in range(20):
        claims |= set(
            pool.run("exec1", "for f in ../log/.startd_claim_id*; do cat $f; echo; done").split()
        )
        time.sleep(1)
    pool.wait_for("submit", "work/job.log", "Job terminated.", 2)
    pool.truth["claim_ids"] = sorted(claims)


@scenario
def secure_blowfish(pool: Pool) -> None:
    """Updates and queries under the security of pools before 9.0: Blowfish and a MAC on every
    frame. Key material is logged."""
    for name in ("cm", "submit", "exec1"):
        pool.add(
            name,
            SECURE + "SEC_DEFAULT_CRYPTO_METHODS = BLOWFISH\nSEC_DEBUG_PRINT_KEYS = true\n"
            "ALL_DEBUG = D_CAT D_COMMAND D_SECURITY:2\n",
        )
    pool.capture("cm")
    pool.start()
    time.sleep(25)
    pool.run("submit", "condor_status")
    collector_view(pool)


@scenario
def ccb_nat(pool: Pool) -> None:
    """exec1 sits behind NAT and is reached through CCB; two jobs run to the end."""
    pool.add("cm", CLEAR)
    pool.add("submit", CLEAR)
    ip = pool.add(
        "exec1", CLEAR + "CCB_ADDRESS = $(COLLECTOR_HOST)\nPRIVATE_NETWORK_NAME = inside\n"
    ).ip
    pool.on_router(
        "nft -f -",
        f"table ip nat {{\nchain out {{\ntype nat hook postrouting priority 100\n"
        f"ip saddr {ip} masquerade\n}}\n}}\n",
    )
    pool.forward_rules(f"ip daddr {ip} ct state new counter drop")
    for name in pool.hosts:
        pool.capture(name)
    run_jobs(pool, 2)
    pool.clear_rules()


@scenario
def ipv6_skew(pool: Pool) -> None:
    """Two jobs over IPv6 with offload on. Logs are in local time, and exec1's logs run 7.5 s
    ahead of its capture."""
    config = CLEAR + "ENABLE_IPV4 = false\nENABLE_IPV6 = true\n"
    pool.add("cm", config + "ALL_DEBUG = D_COMMAND D_NETWORK D_TIMESTAMP\n", offload=True)
    pool.add(
        "submit",
        config + "ALL_DEBUG = D_COMMAND D_NETWORK D_PID D_SUB_SECOND\n",
        offload=True,
        timezone="America/Chicago",
    )
    pool.add("exec1", config, offload=True, timezone="Asia/Kolkata", clock_offset=7.5)
    pool.capture("submit", "-i any --time-stamp-precision=nano")
    pool.capture("exec1")
    run_jobs(pool, 2, input_bytes=300_000)


@scenario
def single_host(pool: Pool) -> None:
    """All daemons on one machine, captured on `any`: loopback UDP updates and queries, quiet
    default logs, no faults."""
    pool.add(
        "cm",
        CLEAR + UDP + "UPDATE_INTERVAL = 3\nALL_DEBUG =\n"
        "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD\n",
    )
    pool.capture("cm", "-i any")
    pool.start()
    time.sleep(25)
    pool.run("cm", "condor_q -all; condor_status -any")
    collector_view(pool)


@scenario
def mixed_versions(pool: Pool) -> None:
    """Tools of other releases (LAB_CLIENTS: their bin folders, colon-separated) query the pool:
    in clear, unnegotiated, and with AES."""
    cm = pool.add(
        "cm",
        CLEAR + "SEC_DEFAULT_ENCRYPTION = OPTIONAL\nSEC_DEFAULT_INTEGRITY = OPTIONAL\n"
        "SEC_DEFAULT_CRYPTO_METHODS = AES, BLOWFISH\n",
    )
    node = pool.add("exec1", CLEAR)
    pool.capture("cm")
    pool.start()
    time.sleep(12)
    modes = {
        "clear": "ENCRYPTION=NEVER INTEGRITY=NEVER AUTHENTICATION=NEVER",
        "unnegotiated": "NEGOTIATION=NEVER",
        "aes": "ENCRYPTION=REQUIRED AUTHENTICATION=REQUIRED AUTHENTICATION_METHODS=CLAIMTOBE",
        "mac-only": "ENCRYPTION=NEVER INTEGRITY=REQUIRED AUTHENTICATION=REQUIRED "
        "AUTHENTICATION_METHODS=CLAIMTOBE CRYPTO_METHODS=BLOWFISH",
    }
    for folder in os.environ["LAB_CLIENTS"].split(":"):
        version = sh(f"CONDOR_CONFIG=ONLY_ENV {folder}/condor_version").split()[1]
        for mode, settings in modes.items():
            env = " ".join(f"_condor_SEC_DEFAULT_{setting}" for setting in settings.split())
            names = node.net(
                "env CONDOR_CONFIG=ONLY_ENV CONDOR_IDS=1.1 _condor_NO_DNS=true "
                f"_condor_DEFAULT_DOMAIN_NAME=pool.test {env} "
                f"{folder}/condor_status -pool {cm.ip} -af Name 2>&1 || true"
            )
            pool.note(f"condor_status {version}, {mode}: {' '.join(names.split())}")


@scenario
def busy_collector(pool: Pool) -> None:
    """Benchmark traffic: six 64-slot hosts update every 2 s for a minute; three over UDP, three
    over TCP (one of them encrypted)."""
    quiet = (
        "ALL_DEBUG =\nUSE_SHARED_PORT = false\nUPDATE_INTERVAL = 2\nNUM_CPUS = 64\nMEMORY = 65536\n"
    )
    optional = (
        "SEC_DEFAULT_ENCRYPTION = OPTIONAL\nSEC_DEFAULT_INTEGRITY = OPTIONAL\n"
        "SEC_DEFAULT_CRYPTO_METHODS = AES, BLOWFISH\n"
    )
    pool.add("cm", CLEAR + quiet + optional)
    for n in range(1, 7):
        required = (
            optional.replace("OPTIONAL", "REQUIRED") + "SEC_DEFAULT_AUTHENTICATION = REQUIRED\n"
            "SEC_DEFAULT_AUTHENTICATION_METHODS = CLAIMTOBE\n"
        )
        pool.add(f"exec{n}", CLEAR + quiet + (UDP if n <= 3 else required if n == 6 else ""))
    pool.capture("cm")
    pool.start()
    time.sleep(60)


@scenario
def busy_submit(pool: Pool) -> None:
    """Benchmark traffic: for two minutes, jobs that end at once run on two hosts under default
    security, while condor_q is asked in a loop."""
    for name in ("cm", "submit", "exec1", "exec2"):
        pool.add(name, SITE + "NUM_CPUS = 8\nCLAIM_WORKLIFE = 5\n")
    pool.capture("submit", "-i any")
    pool.start()
    time.sleep(12)
    pool.submit(3000, seconds=0, input_bytes=100)
    pool.run("submit", "timeout 120 sh -c 'while :; do condor_q 1.0; done' >/dev/null; true")


VARIED_JOBS = """
executable = job.sh
log = job.log
request_memory = 32
request_disk = 10M
should_transfer_files = yes
transfer_input_files = empty.dat, small.dat, large.dat, folder
transfer_output_files = nothing.out, results
arguments = $(seconds) $(status)
queue seconds, status from (
    2 0
    2 3
    2 0
    600 0
    600 0
)
"""


VARIED_SCRIPT = """#!/bin/sh
: > nothing.out
mkdir results
head -c 7000 large.dat > results/part.dat
sleep $1
exit $2
"""


@scenario
def job_variety(pool: Pool) -> None:
    """Five jobs move empty files and folders: one exits 3, one is held, one removed, and
    shadows are reused. Tools query the daemons. No faults."""
    for name in ("cm", "submit", "exec1"):
        pool.add(name, CLEAR)
    pool.capture("submit", "-i any")
    pool.capture("exec1")
    pool.start()
    time.sleep(12)
    work = pool.folder(pool.hosts["submit"]) / "work"
    sizes = {"empty.dat": 0, "small.dat": 11, "large.dat": 90_000, "folder/inner.dat": 500}
    (work / "folder").mkdir()
    for name, size in sizes.items():
        (work / name).write_bytes((b"0123456789abcdef" * size)[:size])
    pool.truth["input_bytes"] = {"job.sh": len(VARIED_SCRIPT), **sizes}
    pool.truth["output_bytes"] = {"nothing.out": 0, "results/part.dat": 7000}
    pool.submit_files(VARIED_JOBS, VARIED_SCRIPT)

    def tool(command: str) -> None:
        pool.note(command)
        pool.events[-1]["output"] = pool.run("submit", command, user="alice:alice").splitlines()

    tool("condor_q -af:j JobStatus")
    pool.wait_for("submit", "work/job.log", "Job executing", 5, seconds=150)
    time.sleep(2)
    tool("condor_q -af:j JobStatus")
    tool("condor_userprio -allusers")
    tool("condor_config_val -name exec1.pool.test -startd NUM_CPUS")
    tool("condor_hold 1.3")
    time.sleep(3)
    tool("condor_rm 1.4")
    time.sleep(5)
    tool("condor_q -af:j JobStatus")
    pool.truth["shadows_reused"] = pool.count("submit", "log/ShadowLog", "Switching to new job")
