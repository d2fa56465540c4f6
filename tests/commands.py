"""Runs condorcap's commands, in this process or as a user would."""

import json
import subprocess
import sys

from click.testing import CliRunner

from condorcap.cli.main import cli


def invoke(*arguments):
    """The result, with `stdout`, `stderr` and `exit_code`. A CondorcapError is raised."""
    return CliRunner().invoke(cli, [str(one) for one in arguments], catch_exceptions=False)


def text(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def rows(*arguments):
    return json.loads(text(*arguments, "--format", "json"))


def command_line(*arguments):
    return [sys.executable, "-m", "condorcap", *map(str, arguments)]


def process(*arguments, **options):
    return subprocess.run(command_line(*arguments), capture_output=True, timeout=120, **options)
