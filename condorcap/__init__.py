"""A packet-capture analyzer for HTCondor pools. Only the names in `__all__` are public."""

from condorcap.api import analyze, compare, messages
from condorcap.errors import CondorcapError
from condorcap.result import Analysis, Finding

__version__ = "0.1.0"
__all__ = ["Analysis", "CondorcapError", "Finding", "__version__", "analyze", "compare", "messages"]
