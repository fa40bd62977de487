"""scikit-learn estimators over members' probabilities, shaped (row, member, class), or over their features."""

from ctensemble.ensembles.evidence import ChoquetIntegral, DempsterShafer, RankFusion
from ctensemble.ensembles.features import FeatureFusion, KernelSVM
from ctensemble.ensembles.fusion import Fusion, add_ensemble
from ctensemble.ensembles.generator import GeneratedEnsemble
from ctensemble.ensembles.stacking import ThreeLevelStacking, TwoLevelStacking
from ctensemble.ensembles.voting import CalibratedVote, MeanVote, WeightedAverage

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
    "FeatureFusion",
    "Fusion",
    "GeneratedEnsemble",
    "KernelSVM",
    "MeanVote",
    "RankFusion",
    "ThreeLevelStacking",
    "TwoLevelStacking",
    "WeightedAverage",
    "add_ensemble",
]
