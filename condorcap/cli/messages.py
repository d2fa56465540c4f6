"""`condorcap messages`."""

from __future__ import annotations

import click

from condorcap.cli.options import format_option, output_option, request_options
from condorcap.cli.output import reporting, warn_unused, write_lines
from condorcap.report.messages import MESSAGE_COLUMNS, MESSAGE_HEADING, message_lines, message_row
from condorcap.report.tables import write_rows
from condorcap.runs.request import Request
from condorcap.runs.rows import read_messages
from condorcap.runs.run import Run


@click.command("messages")
@request_options
@click.option("--long", is_flag=True, help="Print fields, and ads as condor_status -long would.")
@format_option()
@output_option
def command(request: Request, long: bool, form: str, output: str | None) -> None:
    """A row per CEDAR message."""
    if not request.job:
        warn_unused("here without --job", "logs")
    run = Run(request)
    info, hosts, secrets = run.capture.info, run.analyzer.hosts, request.show_secrets
    with reporting(run, output, streams=True) as out:
        if form != "text":
            rows = (message_row(*found, info, secrets) for found in read_messages(run))
            write_rows(out, form, MESSAGE_COLUMNS, rows)
            return
        heading = [MESSAGE_HEADING]
        for flow, message in read_messages(run):
            write_lines(out, [*heading, *message_lines(flow, message, info, hosts, long, secrets)])
            heading = []
        if heading:
            write_lines(out, ["No messages."])
