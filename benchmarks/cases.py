"""What each benchmark asks of us and of its peers."""

from dataclasses import dataclass, replace
from functools import partial

from ctensemble.members import fine_tuned
from ctensemble.models.stock import classifier
from ctensemble.protocols import Plan
from ctensemble.recipe import load_recipe
from ctensemble.training.member import Member, Schedule


@dataclass(frozen=True)
class Case:
    members: list[Member]
    plan: Plan
    protocol: str
    peers: tuple[str, ...]
    peer_epochs: int = 3  # timed; the first is the warm-up
    our_epochs: int | None = None  # where even our side would take hours
    gpu: bool = False


def with_epochs(member: Member, epochs: int) -> Member:
    """Keeping the last epoch, as the peers do."""
    return replace(member, schedule=replace(member.schedule, epochs=epochs, keep="last"))


def frozen(*names: str) -> list[Member]:
    return [Member(name, partial(classifier, name, image_size=180), Schedule("adam", 25, 32, 1e-3)) for name in names]


def case(name: str) -> Case:
    if name == "frozen-member":
        return Case(frozen("resnet50"), Plan("given"), "leak-free", ("aucmedi",))
    if name == "frozen-study":
        return Case(frozen("resnet50", "densenet201", "mobilenet_v2"), Plan(5), "both", ("aucmedi",), peer_epochs=2)
    if name == "partial":
        recipe = load_recipe("wae-stacking", "quick")
        members = [fine_tuned(network, recipe) for network in ("vgg16", "resnet50", "densenet201")]
        return Case(members, Plan("given"), "leak-free", ("keras",))
    recipe = load_recipe("et-net")
    if name == "fine-tune":
        return Case([fine_tuned("resnet34", recipe)], Plan("given"), "leak-free", ("torch", "keras"), 2, our_epochs=2)
    members = [fine_tuned(network, recipe, auxiliary=False) for network in recipe.members]  # timm's has no such head
    return Case(members, Plan(5), "leak-free", ("torch",), our_epochs=3, gpu=True)
