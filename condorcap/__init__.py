"""A packet-capture analyzer for HTCondor pools. Only the names in `__all__` are public."""

from condorcap.api import messages
from condorcap.errors import CondorcapError

__version__ = "0.1.0"
__all__ = ["CondorcapError", "__version__", "messages"]
