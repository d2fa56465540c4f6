"""Firewalls and paths that break TCP."""

import time

from pool import Pool
from settings import CLEAR, SECURE, UDP
from steps import run_jobs, scenario


@scenario
def negotiator_firewall(pool: Pool) -> None:
    """exec1 drops every new inbound connection. The negotiator blocks on it and the schedd
    gives up waiting."""
    config = (
        CLEAR
        + UDP
        + (
            "NEGOTIATOR_INFORM_STARTD = true\nNEGOTIATOR_USE_NONBLOCKING_STARTD_CONTACT = false\n"
            "ALL_DEBUG = D_CAT D_COMMAND D_NETWORK D_FULLDEBUG\n"
        )
    )
    pool.add("cm", config)
    pool.add("submit", config + "NEGOTIATOR_TIMEOUT = 20\n")
    pool.add("exec1", config + "Speed = 9\nSTARTD_ATTRS = Speed\n")
    pool.add("exec2", config + "Speed = 1\nSTARTD_ATTRS = Speed\n")
    pool.capture("cm")
    pool.capture("submit")
    pool.forward_rules(
        f"ip daddr {pool.hosts['exec1'].ip} tcp flags & (syn|ack) == syn counter drop"
    )
    pool.start()
    time.sleep(14)
    pool.submit(4, seconds=4, extra="rank = Speed")
    time.sleep(100)
    pool.clear_rules()


@scenario
def one_way_firewall(pool: Pool) -> None:
    """Once the job runs, exec1 can no longer open connections to submit: output cannot return
    and the slot stays Busy."""
    config = (
        CLEAR + "USE_SHARED_PORT = false\nSTARTD_SENDS_ALIVES = false\nALIVE_INTERVAL = 10\n"
        "STARTD_DEBUG = D_PROTOCOL\n"
    )
    for name in ("cm", "submit", "exec1"):
        pool.add(name, config)
    pool.capture("submit")
    pool.capture("exec1")
    pool.start()
    time.sleep(12)
    pool.submit(1, seconds=8, extra="job_lease_duration = 400")
    pool.wait_for("submit", "work/job.log", "Job executing")
    pool.forward_rules(
        f"ip saddr {pool.hosts['exec1'].ip} ip daddr {pool.hosts['submit'].ip} tcp flags & "
        "(syn|ack) == syn counter drop"
    )
    time.sleep(90)
    pool.truth["condor_status"] = pool.run(
        "cm", "condor_status -af Name State Activity"
    ).splitlines()
    pool.clear_rules()


@scenario
def wrong_interface(pool: Pool) -> None:
    """submit has two networks and advertises the one that exec1 cannot reach, so file transfer
    cannot connect back."""
    config = CLEAR + "USE_SHARED_PORT = false\n"
    hidden = f"10.{pool.subnet}.200.10"
    pool.add("cm", config)
    submit = pool.add(
        "submit", config + f"NETWORK_INTERFACE = {hidden}\nBIND_ALL_INTERFACES = true\n"
    )
    pool.add("exec1", config)
    submit.net(f"ip addr add {hidden}/24 dev eth0")
    pool.on_router(f"ip route add {hidden} via {submit.ip}")
    pool.truth["advertised_address"] = hidden
    pool.capture("submit")
    pool.capture("exec1")
    pool.forward_rules(
        f"ip saddr {pool.hosts['exec1'].ip} ip daddr {hidden} tcp flags & (syn|ack) == syn "
        "counter reject with icmp host-unreachable"
    )
    pool.start()
    time.sleep(12)
    pool.submit(1, seconds=4)
    time.sleep(60)
    pool.clear_rules()


@scenario
def firewall_idle(pool: Pool) -> None:
    """A stateful firewall forgets connections idle for 20 s, so the shadow-starter connection
    is dead when the job ends. New connections work."""
    for name in ("cm", "submit", "exec1"):
        pool.add(name, SECURE + "STARTER_INITIAL_UPDATE_INTERVAL = 2\n")
    pool.capture("submit")
    pool.capture("exec1")
    pair = f"{{ {pool.hosts['submit'].ip}, {pool.hosts['exec1'].ip} }}"
    pool.forward_rules(
        f"ip saddr {pair} ip daddr {pair} meta l4proto tcp ct state invalid counter drop"
    )
    pool.on_router(
        "sysctl -qw net.netfilter.nf_conntrack_tcp_timeout_established=20 "
        "net.netfilter.nf_conntrack_tcp_loose=0"
    )
    pool.start()
    time.sleep(12)
    pool.submit(1, seconds=40)
    pool.wait_for("submit", "work/job.log", "Job executing")
    time.sleep(55)
    pool.truth["condor_q_from_exec1"] = pool.run(
        "exec1", "condor_q -name submit.pool.test -all -af JobStatus"
    ).split()
    time.sleep(20)
    pool.clear_rules()


@scenario
def mtu_blackhole(pool: Pool) -> None:
    """The router silently drops packets over 1400 bytes between submit and exec1: handshakes
    work, large messages do not."""
    for name in ("cm", "submit", "exec1"):
        pool.add(name, SECURE)
    submit, node = pool.hosts["submit"].ip, pool.hosts["exec1"].ip
    pool.capture("submit")
    pool.capture("exec1")
    pool.forward_rules(
        f"ip saddr {{ {submit}, {node} }} ip daddr {{ {submit}, {node} }} ip length > 1400 "
        "counter drop"
    )
    pool.start()
    time.sleep(12)
    pool.submit(1, seconds=4)
    time.sleep(60)
    pool.clear_rules()


@scenario
def tcp_loss(pool: Pool) -> None:
    """The router drops 3 % of the TCP packets from submit to exec1 while two jobs fetch 600 kB
    each."""
    for name in ("cm", "submit", "exec1"):
        pool.add(name, CLEAR)
    pool.capture("submit")
    pool.capture("exec1")
    pool.forward_rules(
        f"ip saddr {pool.hosts['submit'].ip} ip daddr {pool.hosts['exec1'].ip} meta l4proto "
        "tcp numgen random mod 100 < 3 counter drop"
    )
    run_jobs(pool, 2, input_bytes=600_000)
    pool.clear_rules()


@scenario
def ccb_failed(pool: Pool) -> None:
    """exec1 is reached through CCB, but a firewall rejects its reverse connections to submit,
    so no claim is made."""
    pool.add("cm", CLEAR)
    submit = pool.add("submit", CLEAR).ip
    node = pool.add(
        "exec1",
        CLEAR + "CCB_ADDRESS = $(COLLECTOR_HOST)\nPRIVATE_NETWORK_NAME = inside\nNUM_CPUS = 1\n",
    ).ip
    pool.forward_rules(
        f"ip daddr {node} ct state new counter drop",
        f"ip saddr {node} ip daddr {submit} ct state new counter reject with icmp admin-prohibited",
    )
    for name in pool.hosts:
        pool.capture(name)
    pool.start()
    time.sleep(12)
    pool.submit(1, seconds=2)
    time.sleep(45)
    pool.clear_rules()
    pool.truth["ccb_requests_failed"] = pool.count(
        "submit", "log/SchedLog", "received failure message from CCB server"
    )
