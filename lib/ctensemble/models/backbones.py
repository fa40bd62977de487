"""The backbones by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ctensemble.errors import unknown
from ctensemble.models.classic import densenet, resnet, vgg
from ctensemble.models.graph import PIXELS, Graph
from ctensemble.models.inception import inception_v3
from ctensemble.models.mobile import EFFICIENTNET_V2_M, MOBILENET_V2, mobile
from ctensemble.models.transformer import dinov2_small

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HALVES = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)


@dataclass(frozen=True)
class Backbone:
    describe: Callable[[Graph, str], None]
    repository: str | None = None  # on huggingface.co; None for a stand-in that starts from random weights
    normalisation: tuple[tuple[float, ...], tuple[float, ...]] = IMAGENET
    smallest: int = 32  # px


def stand_in(graph: Graph, x: str, widths: tuple[int, ...], kernel: int) -> None:
    """A network small enough for the demo to train in a moment."""
    for index, width in enumerate(widths):
        graph.start_block()
        x = graph.conv(f"block{index}.conv", x, width, 3 if index else kernel, stride=2 if index < 2 else 1)
        x = graph.norm(f"block{index}.bn", x)
        if index == 2:
            x = graph.add(f"block{index}.pool", "MaxPooling2D", x, pool_size=2)
        graph.stages.append(x)


BACKBONES = {
    "resnet18": Backbone(partial(resnet, depths=(2, 2, 2, 2), bottleneck=False), "timm/resnet18.a1_in1k"),
    "resnet34": Backbone(partial(resnet, depths=(3, 4, 6, 3), bottleneck=False), "timm/resnet34.a1_in1k"),
    "resnet50": Backbone(partial(resnet, depths=(3, 4, 6, 3), bottleneck=True), "timm/resnet50.a1_in1k"),
    "resnet152": Backbone(partial(resnet, depths=(3, 8, 36, 3), bottleneck=True), "timm/resnet152.a1_in1k"),
    "densenet201": Backbone(partial(densenet, depths=(6, 12, 48, 32)), "timm/densenet201.tv_in1k"),
    "inception_v3": Backbone(inception_v3, "timm/inception_v3.tv_in1k", HALVES, smallest=75),
    "mobilenet_v2": Backbone(partial(mobile, family=MOBILENET_V2), "timm/mobilenetv2_100.ra_in1k"),
    "efficientnet_v2_m": Backbone(
        partial(mobile, family=EFFICIENTNET_V2_M), "timm/tf_efficientnetv2_m.in21k_ft_in1k", HALVES
    ),
    "vgg16": Backbone(partial(vgg, depths=(2, 2, 3, 3, 3)), "timm/vgg16.tv_in1k"),
    "vgg19": Backbone(partial(vgg, depths=(2, 2, 4, 4, 4)), "timm/vgg19.tv_in1k"),
    "dinov2_small": Backbone(dinov2_small, "facebook/dinov2-small"),
    "tiny_a": Backbone(partial(stand_in, widths=(8, 16, 32), kernel=5), None, HALVES, smallest=16),
    "tiny_b": Backbone(partial(stand_in, widths=(12, 16, 24), kernel=3), None, HALVES, smallest=16),
    "tiny_c": Backbone(partial(stand_in, widths=(8, 16, 16, 32), kernel=3), None, HALVES, smallest=16),
    "tiny_d": Backbone(partial(stand_in, widths=(6, 12, 24), kernel=7), None, HALVES, smallest=16),
}


def lookup(name: str) -> Backbone:
    if name not in BACKBONES:
        raise unknown("network in `members`:", name, BACKBONES)
    return BACKBONES[name]


def backbone_graph(name: str) -> Graph:
    """From grey pixels in 0..255 to the last feature map, which is `stages[-1]`."""
    entry, graph = lookup(name), Graph()
    mean, deviation = entry.normalisation
    x = graph.add("colour", "Concatenate", PIXELS, PIXELS, PIXELS)
    scale, offset = [1 / (255 * d) for d in deviation], [-m / d for m, d in zip(mean, deviation, strict=True)]
    entry.describe(graph, graph.add("normalise", "Rescaling", x, scale=scale, offset=offset))
    graph.pretrained = len(graph.nodes)
    return graph
