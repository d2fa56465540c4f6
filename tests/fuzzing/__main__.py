"""Fuzzes one parser with atheris: python -m tests.fuzzing TARGET SECONDS FOLDER

The corpus grows in FOLDER/TARGET. An input that fails is left in FOLDER: fix the whole kind of
fault, and keep the input in that parser's tests.
"""

import sys
from importlib import import_module
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["condorcap", "dissectors"]):
    from tests.fuzzing.targets import SEEDS, TARGETS

    for command in ("analyze", "jobs", "timeline"):
        import_module(f"condorcap.cli.{command}")

if len(sys.argv) != 4 or sys.argv[1] not in TARGETS:
    sys.exit(f"{__doc__}\nTargets: {' '.join(TARGETS)}")
name, seconds, folder = sys.argv[1:]
corpus = Path(folder, name)
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(SEEDS[TARGETS[name]]()):
    (corpus / f"seed{number}").write_bytes(seed)
limits = [f"-max_total_time={seconds}", "-timeout=20", "-rss_limit_mb=1500", "-max_len=32768"]
atheris.Setup(
    [sys.argv[0], *limits, f"-artifact_prefix={folder}/{name}-", str(corpus)], TARGETS[name]
)
atheris.Fuzz()
