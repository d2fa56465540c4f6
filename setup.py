"""Compiles the per-packet modules with mypyc. If that fails, the same source runs interpreted."""

import os
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_ext import build_ext

COMPILED = """
    dissectors/packet.py dissectors/limits.py
    dissectors/network/*.py dissectors/tcp/*.py dissectors/cedar/*.py dissectors/conversations/*.py
    condorcap/capture/records.py condorcap/capture/pcap.py condorcap/capture/pcapng.py
    condorcap/analysis/analyzer.py condorcap/analysis/distribution.py condorcap/analysis/flow.py
    condorcap/analysis/flow_table.py condorcap/analysis/hooks.py condorcap/analysis/hosts.py
    condorcap/analysis/latency.py condorcap/analysis/waits.py condorcap/analysis/ledger/*.py
    condorcap/analysis/evidence/*.py
"""
# These gain nothing: they seldom run, or spend their time in a library.
INTERPRETED = """
    __init__.py brokered.py ciphers.py commands.py dns.py icmp.py kernel.py keys.py lookups.py
    sinful.py
"""


def give_up(reason):
    print(f"condorcap: not compiled ({reason}); it will run interpreted", file=sys.stderr)


def extensions():
    # An editable install stays interpreted, so that edits take effect.
    if "bdist_wheel" not in sys.argv or os.environ.get("CONDORCAP_COMPILE") == "0":
        return []
    found = (path for pattern in COMPILED.split() for path in sorted(Path().glob(pattern)))
    sources = [str(path) for path in found if path.name not in INTERPRETED.split()]
    options = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent"]
    try:
        from mypyc.build import mypycify

        return mypycify(
            [*options, *sources], opt_level="1", debug_level="0", group_name="condorcap"
        )
    except (Exception, SystemExit) as error:
        give_up(error)
        return []


class BuildAllOrNothing(build_ext):
    """The compiled modules need each other, so a failure must leave none behind."""

    def build_extension(self, ext):
        ext.extra_compile_args = [flag for flag in ext.extra_compile_args if flag != "-Werror"]
        super().build_extension(ext)

    def run(self):
        self.parallel = os.cpu_count()
        try:
            super().run()
        except Exception as error:
            give_up(error)
            for output in self.get_outputs():
                Path(output).unlink(missing_ok=True)


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildAllOrNothing})
