"""Store and load model weights, in local directories and on the Hugging Face Hub."""

from fusion.hub.loading import load_inference_network, load_torch_network, read_config
from fusion.hub.origins import BUNDLED_DIRECTORY, WeightsOrigin, WeightsSource, resolve_weights
from fusion.hub.serialization import CONFIG_FILE, FORMAT_VERSION, TENSORS_FILE, Network, has_model, save_network

__all__ = [
    "BUNDLED_DIRECTORY",
    "CONFIG_FILE",
    "FORMAT_VERSION",
    "TENSORS_FILE",
    "Network",
    "WeightsOrigin",
    "WeightsSource",
    "has_model",
    "load_inference_network",
    "load_torch_network",
    "read_config",
    "resolve_weights",
    "save_network",
]
