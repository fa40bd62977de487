"""A network's frozen part under OpenVINO, which on a CPU runs some of them twice as fast as TensorFlow does."""

import ml_dtypes
import numpy as np

from ctensemble.models.fold import fold
from ctensemble.models.network import PIXELS, Network
from ctensemble.models.weights import Weights
from ctensemble.models.wiring import load_openvino, wired, with_channels_at


class Converted:
    """From pictures to the tensors that cross the cut. Each core takes whole pictures, one at a time."""

    def __init__(self, network: Network, weights: Weights, precision: str) -> None:
        openvino, halved = load_openvino(), precision == "mixed_bfloat16"
        pixels = openvino.opset13.parameter([1, network.size, network.size, 1], np.float32)
        wires = wired(
            *fold(network, weights, network.cut), {PIXELS: with_channels_at(pixels.output(0), 1)}, network.cut
        )
        model = openvino.Model([with_channels_at(wires[name], -1) for name in network.cut], [pixels])
        options = {"PERFORMANCE_HINT": "THROUGHPUT", "ENABLE_CPU_PINNING": False}
        options["INFERENCE_PRECISION_HINT"] = "bf16" if halved else "f32"
        self._compiled = openvino.Core().compile_model(model, "CPU", options)
        lanes = 2 * self._compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")  # one runs, one waits
        self._requests = [self._compiled.create_infer_request() for _ in range(lanes)]
        exact = {name for node in network.nodes if network.layers[node.layer].exact for name in node.outputs}
        self._halved = [halved and name not in exact for name in network.cut]

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        found = []
        for output, halved in zip(self._compiled.outputs, self._halved, strict=True):
            kind = output.element_type.to_dtype()
            kind = ml_dtypes.bfloat16 if halved and kind == np.float32 else kind
            found.append(np.empty((len(pixels), *list(output.shape)[1:]), kind))

        # No callbacks: a thread that waits for Python's lock can deadlock with a model that is being freed.
        lanes = len(self._requests)
        for at in range(len(pixels) + lanes):
            request = self._requests[at % lanes]
            if at >= lanes:
                request.wait()
                for tensors, tensor in zip(found, request.output_tensors, strict=True):
                    tensors[at - lanes] = tensor.data[0]
            if at < len(pixels):
                request.start_async([pixels[at, None, ..., None].astype(np.float32)])
        return found
