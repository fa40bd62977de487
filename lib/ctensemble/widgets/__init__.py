"""Explorers for a finished run. Each is a widget in JupyterLab, and a still picture anywhere else."""

from ctensemble.widgets.cases import CaseBrowser
from ctensemble.widgets.fusion import FusionExplorer
from ctensemble.widgets.threshold import ThresholdExplorer

__all__ = ["CaseBrowser", "FusionExplorer", "ThresholdExplorer"]
