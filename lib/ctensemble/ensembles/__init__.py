"""Rules that join the members: any scikit-learn classifier, or one of these over (row, member, class)."""

from ctensemble.ensembles.base import Ensemble
from ctensemble.ensembles.evidence import ChoquetIntegral, DempsterShafer, RankFusion
from ctensemble.ensembles.fusion import Fusion, add_ensemble
from ctensemble.ensembles.voting import CalibratedVote, MeanVote

# The rules that need no settings, by the names that recipes and the explorer use.
RULES = {
    "mean": MeanVote,
    "calibrated": CalibratedVote,
    "dempster-shafer": DempsterShafer,
    "choquet": ChoquetIntegral,
    "rank": RankFusion,
}

__all__ = [
    "RULES",
    "CalibratedVote",
    "ChoquetIntegral",
    "DempsterShafer",
    "Ensemble",
    "Fusion",
    "MeanVote",
    "RankFusion",
    "add_ensemble",
]
