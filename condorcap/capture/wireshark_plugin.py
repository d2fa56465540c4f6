"""Where the Wireshark plug-in is, and how it gets into a user's plug-in folder."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from condorcap.errors import CondorcapError
from dissectors.cedar.commands import TABLE

_PACKAGE = TABLE.parent.parent
PLUGIN = _PACKAGE / "wireshark" / "cedar.lua"


def personal_plugin_folder() -> Path:
    if sys.platform == "win32":
        return Path(os.environ["APPDATA"], "Wireshark", "plugins")
    return Path.home() / ".local/lib/wireshark/plugins"


def install_plugin() -> Path:
    """Copies the plug-in, replacing an earlier copy, and returns the folder that holds it."""
    folder = personal_plugin_folder() / "condorcap"
    try:
        # The layout is kept, since the script finds the command table relative to itself.
        for source in [*PLUGIN.parent.glob("*.lua"), TABLE]:
            target = folder / source.relative_to(_PACKAGE)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    except OSError as error:
        raise CondorcapError(f"cannot install the plug-in in {folder}: {error.strerror}") from None
    return folder
