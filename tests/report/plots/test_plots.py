"""What is drawn, read back from the Axes and held against the ledger and the recordings' truth."""

import io
from functools import cache

import numpy as np
import pytest
from matplotlib import dates
from matplotlib.figure import Figure

import condorcap
from dissectors.packet import SECOND
from tests.commands import rows
from tests.pools import write_pool
from tests.recordings import capture, logs, truth


@cache
def analysis(scenario, host="cm", interval=None):
    return condorcap.analyze(capture(scenario, host), interval=interval)


def line(ax, name):
    (found,) = [one for one in ax.lines if one.get_label() == name]
    return found


def bars(ax, name):
    (found,) = [one for one in ax.containers if one.get_label() == name]
    return [bar.get_height() for bar in found]


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def heat(ax):
    return dict(zip(row_names(ax), ax.collections[0].get_array(), strict=True))


def test_loss_is_the_ledgers_in_every_interval():
    result = analysis("udp-loss", interval=10)
    rates, counts = result.plot_loss().figure.axes[:2]
    table = result.loss_by_time
    times, drawn = line(rates, "all senders").get_data()
    busy = ~np.isnan(drawn)
    assert drawn[busy] == pytest.approx(100 * table.loss_rate.to_numpy())
    assert times[busy] == pytest.approx(dates.date2num(table.time) + 5 / 86400, abs=1e-7)
    for name in ("received", "lost"):
        assert list(np.array(bars(counts, name))[busy]) == list(table[name])


@pytest.mark.parametrize(
    "scenario", ["udp-loss", "udp-outage", "udp-first-slot", "udp-loss-secure"]
)
def test_loss_is_drawn_for_the_sender_and_the_time_of_the_fault(scenario):
    facts = truth(scenario)
    rates, counts = analysis(scenario, interval=1).plot_loss().figure.axes[:2]
    sent = facts["udp_updates"]
    assert sum(bars(counts, "lost")) == sent["incomplete"] + sent["vanished"]
    assert "exec2" not in [one.get_label() for one in rates.lines]
    times, drawn = line(rates, "exec1").get_data()
    began, ended = (event["time"] for event in facts["events"][:2])
    lossy = [dates.num2date(time).timestamp() for time in times[drawn > 0]]
    assert began - 1 <= min(lossy) < max(lossy) <= ended + 1


def test_no_traffic_is_a_gap_and_no_loss_is_zero(tmp_path):
    path = write_pool(tmp_path / "a.pcap", 1, ["slot1"], 3, lambda *_: False, 20 * SECOND)
    ax = condorcap.analyze(path, interval=10).plot_loss()
    np.testing.assert_equal(line(ax, "all senders").get_ydata(), [0, np.nan, 0, np.nan, 0])
    assert len(ax.figure.axes) == 2  # no TCP


def test_rejected_updates_are_drawn_though_none_is_lost():
    result = analysis("collector-restart")
    rates, counts = result.plot_loss().figure.axes[:2]
    assert sum(bars(counts, "rejected")) == result.loss.rejected.sum() > 0
    assert np.nanmax(line(rates, "rejected").get_ydata()) > 0


def test_tcp_retransmissions_are_those_of_the_flows():
    result = analysis("tcp-loss", "submit")
    rates, counts = result.plot_loss().figure.axes[-2:]
    resent, once = np.array(bars(counts, "resent")), np.array(bars(counts, "sent once"))
    assert resent.sum() == result.flows.retransmissions.sum()
    # The router drops packets with and without data alike.
    assert resent.sum() == pytest.approx(truth("tcp-loss")["router_dropped_packets"][0], abs=4)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(line(rates, "TCP").get_ydata(), 100 * resent / (resent + once))


def test_the_heat_map_shows_only_slot1_and_as_often_as_the_collector_counted():
    cells = heat(analysis("udp-first-slot", interval=1).plot_slots())
    for name, view in truth("udp-first-slot")["collector_view"].items():
        assert (cells[name] == 100).sum() == view["UpdatesLost"]
        assert (cells[name] == 0).sum() == view["UpdatesTotal"]


def test_many_senders_give_a_few_rows_and_lines(tmp_path):
    def loses(host, slot, turn):
        return host % 10 == 3 and slot == 0 and turn == 1

    result = condorcap.analyze(
        write_pool(tmp_path / "a.pcap", 250, ["slot1@{}", "slot2@{}"], 3, loses)
    )
    cells = heat(result.plot_slots())
    assert len(cells) == 37
    assert cells.pop("464 other ads").max() > 0
    assert {(name[:5], row.max()) for name, row in cells.items()} == {("slot1", 100), ("slot2", 0)}
    ax = result.plot_loss()
    assert len(ax.get_legend().get_texts()) == 6
    assert "25 of 1,500 updates lost, by 25 of 250 senders" in ax.texts[0].get_text()


@pytest.mark.parametrize("scenario", ["udp-first-slot", "udp-loss"])
def test_fragments_add_up_to_what_the_router_dropped(scenario):
    facts = truth(scenario)
    rates, counts = analysis(scenario).plot_fragments().figure.axes
    shares, sent = (np.array([bar.get_height() for bar in ax.patches]) for ax in (rates, counts))
    missing = np.round(shares * sent / 100)
    assert sent.sum() == facts["udp_updates"]["datagrams_sent"]
    assert missing.sum() == facts["router_dropped_packets"][0]
    assert (missing[1:].sum() == 0) == (scenario == "udp-first-slot")


def test_latency_is_the_tables_with_the_slowest_command_first():
    result = analysis("dns-stall-server", "submit")
    ax = result.plot_latency()
    ranges = [one.get_xdata() for one in ax.lines if one.get_label() == "range"]
    longest = dict(zip(row_names(ax), (most for _, most in ranges), strict=True))
    table = result.latency.groupby(["command", "phase"]).max_s.max()
    assert longest == pytest.approx({f"{c}: {phase}": most for (c, phase), most in table.items()})
    assert row_names(ax)[0].startswith("REQUEST_CLAIM")
    assert longest["REQUEST_CLAIM: reply"] == pytest.approx(30, abs=0.5)
    assert ax.get_xscale() == "log"


def test_the_ladder_of_a_flow_has_an_arrow_for_each_message_in_its_direction():
    path = capture("dns-stall-server", "submit")
    messages = rows("messages", path, "--command", "REQUEST_CLAIM")
    ax = analysis("dns-stall-server", "submit").plot_ladder(flow=messages[0]["flow"])
    assert [label.get_text() for label in ax.get_xticklabels()][:2] == ["submit", "exec1"]
    arrows = [
        one.get_xdata() for one in ax.lines if len(one.get_xdata()) == 2 and one.get_ls() == "-"
    ]
    assert [start < end for start, end in arrows] == [
        message["source"] == messages[0]["source"] for message in messages
    ]
    assert sum("waited 30 s for startd on exec1" in text.get_text() for text in ax.texts) == 2
    assert len(ax.patches) == 2


def test_the_ladder_of_a_job_keeps_what_matters_among_hundreds_of_log_lines():
    both = [logs("firewall-idle", host) for host in ("submit", "exec1")]
    result = condorcap.analyze(capture("firewall-idle", "submit"), logs=both)
    ax = result.plot_ladder(job="1.0")
    words = "\n".join(text.get_text() for text in ax.texts)
    assert len(row_names(ax)) <= 70
    for wanted in ("Job submitted", "REQUEST_CLAIM", "Job executing", "Lost connection to shadow"):
        assert wanted in words


@pytest.mark.parametrize("kind", ["loss", "slots", "fragments", "latency"])
def test_a_plot_stays_within_the_axes_that_it_is_given(kind):
    figure = Figure()
    other, given = figure.add_axes((0.1, 0.1, 0.3, 0.8)), figure.add_axes((0.55, 0.1, 0.3, 0.8))
    assert getattr(analysis("udp-loss"), f"plot_{kind}")(given) is given
    figure.savefig(io.BytesIO(), format="raw", dpi=20)
    assert given.has_data()
    assert not other.has_data()
    assert all(ax.get_position().x0 > 0.5 for ax in figure.axes if ax is not other)
