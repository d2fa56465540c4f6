#!/usr/bin/env python3
"""Record one scenario on a real pool: scenarios.py ROOT_FOLDER SCENARIO OUT_FOLDER [SUBNET]"""

import sys
from importlib import import_module
from pathlib import Path

from pool import Pool
from steps import SCENARIOS

for module in ("healthy", "udp_updates", "path_faults", "host_faults"):
    import_module(module)  # registers its scenarios


def description(name: str) -> str:
    return " ".join(SCENARIOS[name].__doc__.split())


if __name__ == "__main__":
    if len(sys.argv) < 4 or sys.argv[2] not in SCENARIOS:
        sys.exit(__doc__ + "".join(f"\n  {name}: {description(name)}" for name in SCENARIOS))
    with Pool(
        Path(sys.argv[1]).resolve(), Path(sys.argv[3]), int((sys.argv[4:] or [77])[0])
    ) as lab:
        lab.truth["what"] = description(sys.argv[2])
        SCENARIOS[sys.argv[2]](lab)
