"""Compiles the per-packet modules with mypyc. If that fails, the same source runs interpreted."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(
        f"condorcap needs Python 3.11 or later, and this is {sys.version.split()[0]}. On EL9: dnf"
        " install python3.12, and use python3.12 in place of python3. docs/installing.md has other"
        " ways."
    )

from setuptools import setup
from setuptools.command.build_ext import build_ext

COMPILED = {
    "dissectors": "packet limits network/* tcp/* cedar/* conversations/*",
    "condorcap/capture": "records pcap pcapng",
    "condorcap/traffic": "analyzer coverage distribution events flow flow_table hooks hosts"
    " latency route routes waits ledger/*",
    "condorcap/observers": "addresses attempts authentication ccb connections demand endings"
    " failures file_streams grid handovers incidents load load_series matches outcomes paths"
    " reporters restarts secrets series silences spells updates transfers/*",
    # Attempts and their connections are copied, which a compiled class does not allow.
    "condorcap/observers/jobs": "calls claims conclusion dials filing progress register tracker",
    "condorcap/logs": "candidates line parser matcher sockets streams survey",
    "condorcap/scrub": "ads cache captures check datagrams headers messages packets records"
    " renaming sieve spool streams values",
}
# These gain nothing: they seldom run, or spend their time in a library.
INTERPRETED = "__init__ ciphers dns icmp keys"


def give_up(reason):
    print(f"condorcap: not compiled ({reason}); it will run interpreted", file=sys.stderr)


def matching(folder, pattern):
    """A module that has moved must not silently run interpreted."""
    paths = sorted(Path(folder).glob(f"{pattern}.py"))
    if not paths:
        sys.exit(f"setup.py: no module matches {folder}/{pattern}.py")
    return paths


def extensions():
    sources = [
        str(path)
        for folder, patterns in COMPILED.items()
        for pattern in patterns.split()
        for path in matching(folder, pattern)
        if path.stem not in INTERPRETED.split()
    ]
    # An editable install stays interpreted, so that edits take effect.
    if "bdist_wheel" not in sys.argv or os.environ.get("CONDORCAP_COMPILE") == "0":
        return []
    options = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent"]
    try:
        from mypyc.build import mypycify

        return mypycify(
            [*options, *sources],
            opt_level="2",
            debug_level="0",
            group_name="condorcap",
            multi_file=True,
        )
    except (Exception, SystemExit) as error:
        give_up(error)
        return []


class BuildAllOrNothing(build_ext):
    """The compiled modules need each other, so a failure must leave none behind."""

    def build_extensions(self):
        """Nearly all the work is in one extension, whose files setuptools would compile in turn."""
        compile_in_turn = self.compiler.compile

        def compile_at_once(sources, **options):
            with ThreadPoolExecutor(self.parallel) as pool:
                return list(pool.map(lambda one: compile_in_turn([one], **options)[0], sources))

        self.compiler.compile = compile_at_once
        super().build_extensions()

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
