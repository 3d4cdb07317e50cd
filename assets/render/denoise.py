"""Intel Open Image Denoise 2 through its C interface."""

import ctypes
import os
from ctypes import c_bool, c_char_p, c_size_t, c_void_p
from ctypes.util import find_library
from functools import cache

import numpy as np

from .meshes import Array

_DEVICE_TYPE_CPU = 1
_FORMAT_FLOAT3 = 3


@cache
def load_library() -> ctypes.CDLL:
    """Load the shared library at the path OIDN_LIBRARY, or else the system's copy."""
    path = os.environ.get("OIDN_LIBRARY") or find_library("OpenImageDenoise")
    if not path:
        raise OSError(
            "Install Open Image Denoise 2 (conda-forge: openimagedenoise) and set OIDN_LIBRARY to its shared library."
        )
    oidn = ctypes.CDLL(path)
    oidn.oidnNewDevice.restype = oidn.oidnNewFilter.restype = c_void_p
    return oidn


def denoise_image(color: Array, auxiliary_features: Array) -> Array:
    """Return `color` without its Monte Carlo noise, as H x W x 3 float32.

    Args:
        color: H x W x 3 linear RGB radiance.
        auxiliary_features: H x W x 6; albedo, then shading normals.
    """
    oidn = load_library()
    device = c_void_p(oidn.oidnNewDevice(_DEVICE_TYPE_CPU))
    oidn.oidnCommitDevice(device)
    filter_handle = c_void_p(oidn.oidnNewFilter(device, b"RT"))
    images = {
        b"color": color,
        b"albedo": auxiliary_features[..., :3].clip(0, 1),
        b"normal": auxiliary_features[..., 3:],
        b"output": 0 * color,
    }
    buffers = {name: np.ascontiguousarray(image, np.float32) for name, image in images.items()}
    layout_arguments = [c_size_t(n) for n in (color.shape[1], color.shape[0], 0, 0, 0)]
    for name, buffer in buffers.items():
        oidn.oidnSetSharedFilterImage(
            filter_handle, name, c_void_p(buffer.ctypes.data), _FORMAT_FLOAT3, *layout_arguments
        )
    oidn.oidnSetFilterBool(filter_handle, b"hdr", c_bool(True))
    oidn.oidnCommitFilter(filter_handle)
    oidn.oidnExecuteFilter(filter_handle)
    message = c_char_p()
    error = message.value if oidn.oidnGetDeviceError(device, ctypes.byref(message)) else None
    oidn.oidnReleaseFilter(filter_handle)
    oidn.oidnReleaseDevice(device)
    if error:
        raise RuntimeError(f"Open Image Denoise failed: {error.decode()}")
    return buffers[b"output"]
