"""Plots. Each `draw` takes the Axes to draw on, or makes a figure, and returns the Axes.

Importing any module of this package loads matplotlib.
"""

from condorcap.errors import CondorcapError


class NothingToPlotError(CondorcapError):
    """The capture holds nothing of the kind that a plot shows."""
