import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from ctensemble import InputError, backbone
from ctensemble.members import fine_tuned, lung_segmenter
from ctensemble.models import weights as files
from ctensemble.models.backbones import backbone_graph
from ctensemble.models.build import build, weights_of
from ctensemble.models.fold import fold
from ctensemble.models.graph import PIXELS
from ctensemble.recipe import load_recipe

SERVED = [
    "resnet18",
    "resnet34",
    "resnet50",
    "densenet201",
    "inception_v3",
    "mobilenet_v2",
    "efficientnet_v2_m",
    "vgg16",
]


@pytest.mark.parametrize("size", [180, 224])
@pytest.mark.parametrize("name", SERVED)
def test_features_match_the_reference(shared, name, size):
    reference, graph = np.load(shared / "backbones/features.npz"), backbone_graph(name)
    if size == 224:
        model = backbone(name, size)
    else:  # as frozen layers are run
        nodes, weights = fold(graph.nodes, files.pretrained(name, graph.nodes), graph.stages[-1:])
        model = build(nodes, {PIXELS: (size, size, 1)}, graph.stages[-1:], weights)
    found, expected = np.asarray(model(reference[f"input_{size}"][..., None].astype("f"))), reference[f"{name}_{size}"]
    assert abs(found.mean((1, 2)) - expected).max() < 1e-3 * abs(expected).max()
    assert not any(hasattr(layer, "layers") for layer in model.layers)


@pytest.mark.parametrize("name", ["resnet152", "vgg19"])
def test_every_tensor_of_a_generated_file_is_loaded(shared, tmp_path, monkeypatch, name):
    layout = json.loads((shared / "backbones/layouts.json").read_text())[name]
    kept = [key for key in layout if not key.startswith(("fc", "head", "pre_logits", "classifier")) and layout[key]]
    save_file(
        {key: np.full(layout[key], index, "f") for index, key in enumerate(kept)}, tmp_path / f"{name}.safetensors"
    )
    monkeypatch.setenv("CTENSEMBLE_WEIGHTS", str(tmp_path))
    assert sorted(array.flat[0] for array in backbone(name, 64).get_weights()) == list(range(len(kept)))


def test_weights_that_cannot_be_had_name_the_members_parameter(monkeypatch):
    def refuse(*arguments):
        raise OSError("no network")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match="`members`"):
        files._download("vgg19", "nobody/nothing")


def counted(network, classes=2):
    graph = network.graph(classes)
    sizes = weights_of(build(graph.nodes, {PIXELS: (network.size,) * 2 + (1,)}, graph.logits, {}))
    trained = {node.name for node in graph.cut(network.trained_layers)[1]}
    total = sum(array.size for arrays in sizes.values() for array in arrays)
    return total, sum(array.size for name in trained & set(sizes) for array in sizes[name][:2])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("vgg19", (23_174_210, 12_589_058)),
        ("densenet201", (27_238_978, 9_203_394)),
        ("resnet50", (43_514_754 - 26_560, 24_392_706 - 3072)),
    ],
)
def test_parameter_counts_match_the_stacking_paper(monkeypatch, name, expected):
    monkeypatch.setattr("ctensemble.members.weight_file", lambda name: None)
    assert counted(fine_tuned(name, load_recipe("wae-stacking", "quick")).network) == expected


def test_the_papers_segmenter_has_its_size():
    assert counted(lung_segmenter(load_recipe("hdl-edl")).network)[0] == pytest.approx(16.5e6, rel=0.01)
