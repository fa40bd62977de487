"""What this machine has to compute with."""

import shutil
import subprocess
from pathlib import Path

from ctensemble.errors import unknown


def usable_gpus(backend: str) -> list[tuple[str, tuple[int, int]]]:
    """The name and compute capability of each GPU that the backend can use. Keras itself tells neither."""
    if backend == "tensorflow":
        from tensorflow import config

        details = [config.experimental.get_device_details(gpu) for gpu in config.list_physical_devices("GPU")]
        return [(gpu.get("device_name", "GPU"), gpu.get("compute_capability") or (0, 0)) for gpu in details]
    if backend != "jax":
        raise unknown("KERAS_BACKEND", backend, ["tensorflow", "jax"])
    import jax

    gpus = [gpu for gpu in jax.devices() if gpu.platform == "gpu"]
    return [(gpu.device_kind, (int(float(getattr(gpu, "compute_capability", 0))), 0)) for gpu in gpus]


def installed_gpus() -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    answer = subprocess.run(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], capture_output=True, text=True)
    return answer.stdout.strip().splitlines()


def processor_facts() -> dict[str, str]:
    facts = Path("/proc/cpuinfo")
    lines = facts.read_text().splitlines() if facts.exists() else []
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
