"""`condorcap jobs`."""

from __future__ import annotations

from dataclasses import replace

import click

from condorcap.cli.options import format_option, output_option, request_options, top_option
from condorcap.cli.output import reporting, warn_unused, write_lines
from condorcap.report.jobs import JOB_COLUMNS, job_row, jobs_text, one_job_text
from condorcap.report.tables import write_rows
from condorcap.runs.request import Request
from condorcap.runs.rows import read_attempts, read_attempts_of
from condorcap.runs.run import Run


@click.command("jobs")
@request_options
@format_option()
@top_option
@output_option
def command(request: Request, form: str, top: int, output: str | None) -> None:
    """A row per attempt to run a job. With --job, its phases and connections in order."""
    warn_unused("here: jobs holds no secrets", "show_secrets")
    # Choosing the job's flows first would lose its match, which is on a shared connection.
    run = Run(replace(request, job=None))
    with reporting(run, output, streams=form != "text") as out:
        found = read_attempts_of(run, request.job) if request.job else read_attempts(run)
        if form != "text":
            write_rows(out, form, JOB_COLUMNS, (job_row(one, run.capture.info) for one in found))
        elif request.job:
            write_lines(out, one_job_text(list(found), run.analyzer.hosts))
        else:
            write_lines(out, jobs_text(found, run.analyzer.hosts, top))
