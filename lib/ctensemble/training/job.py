"""What a fit is asked to do, and the key that names its result."""

from dataclasses import asdict, dataclass
from functools import cache

import numpy as np

from ctensemble.data.images import Images
from ctensemble.errors import unknown
from ctensemble.files import code_digest, digest
from ctensemble.models.device import Device
from ctensemble.models.networks import Network, network_to_json
from ctensemble.models.weights import weights_digest

CHOICES = {"optimizer": ("adam", "sgd", "logistic"), "keep": ("best", "last"), "decay": ("none", "steps", "cosine")}


@dataclass(frozen=True)
class Schedule:
    """How a network is trained. `logistic` solves a linear head outright, and takes no epochs."""

    optimizer: str = "adam"
    epochs: int = 10
    batch_size: int = 32
    learning_rate: float = 1e-3
    momentum: float = 0.0
    weight_decay: float = 0.0
    decay: str = "none"  # `steps` divides the rate by 10 every 10 epochs
    keep: str = "best"  # the epoch with the best validation accuracy, or the `last`
    balance: bool = False  # repeat the smaller classes until all are as large as the largest

    def __post_init__(self) -> None:
        for name, known in CHOICES.items():
            if getattr(self, name) not in known:
                raise unknown(f"`{name}`", getattr(self, name), known)

    def rate(self, epoch: int) -> float:
        if self.decay == "cosine":
            return self.learning_rate * (1 + np.cos(np.pi * epoch / self.epochs)) / 2
        return self.learning_rate * 0.1 ** (epoch // 10) if self.decay == "steps" else self.learning_rate


@dataclass(frozen=True)
class Member:
    name: str
    network: Network
    schedule: Schedule
    seed: int = 0
    cache_activations: bool = True


@dataclass(frozen=True, eq=False)
class Job:
    """One fit. Rows index an `Images`. There are no labels for the `scored` rows, so none can leak."""

    member: Member
    classes: int
    train: np.ndarray
    train_labels: np.ndarray
    validation: np.ndarray
    validation_labels: np.ndarray
    scored: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return np.unique(np.concatenate([self.train, self.validation, self.scored]))

    @property
    def work(self) -> int:
        return len(self.train) * self.member.schedule.epochs

    def key(self, images: Images, device: Device) -> str:
        member = self.member
        return digest(
            network_to_json(member.network),
            asdict(member.schedule),
            [member.seed, member.cache_activations, self.classes],
            images.keys[self.train].tobytes(),
            self.train_labels.astype(np.uint8).tobytes(),
            images.keys[self.validation].tobytes(),
            self.validation_labels.astype(np.uint8).tobytes(),
            environment(member.network, device),
        )


def environment(network: Network, device: Device) -> list[str]:
    """What a result depends on besides its data and settings."""
    weights = weights_digest(network.backbone) if network.backbone else "none"
    return [weights, device.precision, device.backend, _training_code()]


@cache
def _training_code() -> str:
    training = ("job", "activations", "learner", "fit", "logistic")
    return code_digest("models/*.py", *(f"training/{name}.py" for name in training))
