"""DINOv2, a self-supervised vision transformer, laid out and named as in its weight file."""

from ctensemble.models.graph import Graph


def dinov2_small(graph: Graph, x: str) -> None:
    width, depth = 384, 12
    x = graph.conv("embeddings.patch_embeddings.projection", x, width, 14, 14, "valid", use_bias=True)
    x = graph.add("embeddings", "Tokens", x)
    for index in range(depth):
        graph.start_block()
        name = f"encoder.layer.{index}"
        new = graph.add(f"{name}.norm1", "LayerNormalization", x, epsilon=1e-6)
        parts = [graph.add(f"{name}.attention.attention.{part}", "Dense", new, units=width) for part in _PARTS]
        new = graph.add(f"{name}.attention", "SelfAttention", *parts, heads=6)
        new = graph.add(f"{name}.attention.output.dense", "Dense", new, units=width)
        x = graph.add(f"{name}.add1", "Add", x, graph.add(f"{name}.layer_scale1", "Scale", new))
        new = graph.add(f"{name}.norm2", "LayerNormalization", x, epsilon=1e-6)
        new = graph.add(f"{name}.mlp.fc1", "Dense", new, units=4 * width, activation="gelu")
        new = graph.add(f"{name}.mlp.fc2", "Dense", new, units=width)
        x = graph.add(f"{name}.add2", "Add", x, graph.add(f"{name}.layer_scale2", "Scale", new))
        if index == depth - 1:
            x = graph.add("layernorm", "LayerNormalization", x, epsilon=1e-6)
        if index % 3 == 2:
            graph.stages.append(graph.add(f"{name}.grid", "PatchGrid", x))


_PARTS = ("query", "key", "value")
