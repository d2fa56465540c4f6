"""Giving up root."""

from __future__ import annotations

import os

from condorcap.errors import CondorcapError


def give_up_root() -> None:
    """Under sudo, becomes for good the user who ran it. Otherwise there is nobody to become."""
    if os.geteuid() != 0 or os.environ.get("SUDO_UID", "0") == "0":
        return
    try:
        user, group = int(os.environ["SUDO_UID"]), int(os.environ["SUDO_GID"])
        os.setgroups([])
        os.setresgid(group, group, group)
        os.setresuid(user, user, user)
        if os.geteuid() != user:  # -1 means "leave it"
            raise ValueError(user)
    except (KeyError, ValueError, OverflowError, OSError) as error:
        raise CondorcapError(
            f"cannot give up root ({error}); correct or unset SUDO_UID and SUDO_GID"
        ) from None
