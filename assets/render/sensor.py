"""Camera models that convert radiance to images, temperatures and raw mosaics."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.signal import fftconvolve

from .meshes import Array
from .thermal import compute_apparent_temperature

_CHANNEL_SENSITIVITIES = np.array([0.62, 1, 0.55])
"""Of a color sensor to white light, before white balance."""
_MOSAIC_ANGLES = np.radians([[90, 45], [135, 0]])
_MOSAIC_WHITE_LEVEL = 1023


def _quantize_to_uint8(image: Array) -> Array:
    return np.round(255 * image.clip(0, 1)).astype(np.uint8)


def _add_sensor_noise(signal: Array, full_well: float, read_noise: float, rng: np.random.Generator) -> Array:
    """Add shot and read noise. A `signal` of 1 is `full_well` electrons; `read_noise` is in electrons."""
    return (rng.poisson(signal.clip(0, 4) * full_well) + rng.normal(0, read_noise, signal.shape)) / full_well


def _compute_stray_light(image: Array, glare_fraction: float, veiling_glare_fraction: float) -> Array:
    """Return the light that the lens scatters: a narrow glare with diffraction spikes, and a wide veiling glare."""
    height, width = image.shape[:2]
    y, x = np.mgrid[-height : height + 1, -width : width + 1] / width
    spikes = 1 + 0.5 * np.cos(3 * np.arctan2(y, x) + 0.5) ** 60
    glare_kernel = spikes * (1 + (x**2 + y**2) / 0.008**2) ** -1.5
    veiling_kernel = (1 + (x**2 + y**2) / 0.125**2) ** -5
    kernel = (
        glare_fraction * glare_kernel / glare_kernel.sum()
        + veiling_glare_fraction * veiling_kernel / veiling_kernel.sum()
    )
    return fftconvolve(image, kernel[..., None], "same", axes=(0, 1))


def simulate_night_camera(
    radiance: Array, exposure: float, glare_fraction: float, veiling_glare_fraction: float, rng: np.random.Generator
) -> Array:
    """Return a high-ISO sRGB image, H x W x 3 uint8.

    Args:
        radiance: H x W x 3 linear RGB.
        exposure: a multiplier on `radiance`.
        glare_fraction: the fraction of light scattered by the narrow glare kernel.
        veiling_glare_fraction: the fraction scattered by the wide kernel.
        rng: the source of sensor noise.
    """
    irradiance = exposure * (
        gaussian_filter(radiance, (0.4, 0.4, 0))
        + _compute_stray_light(radiance, glare_fraction, veiling_glare_fraction)
    )
    signal = np.maximum(_add_sensor_noise(irradiance, 9000, 1.5, rng), 0)
    tone_mapped = np.tanh(signal)
    return _quantize_to_uint8(
        np.where(tone_mapped < 0.0031308, 12.92 * tone_mapped, 1.055 * tone_mapped ** (1 / 2.4) - 0.055)
    )


def simulate_thermal_camera(radiance: Array, rng: np.random.Generator) -> Array:
    """Return a white-hot image, H x W uint8, with lens blur, automatic gain control, and pixel and column noise.

    Args:
        radiance: H x W band radiance.
        rng: the source of sensor noise.
    """
    blurred = gaussian_filter(radiance, radiance.shape[1] / 1000)
    # Plateau equalization: the slope of the tone curve follows the histogram, up to a limit.
    counts, bin_edges = np.histogram(blurred, 256, tuple(np.percentile(blurred, (0.1, 99.95))))
    slope = gaussian_filter(np.minimum(counts / counts.mean(), 0.8) + 1.3, 6) * np.interp(
        bin_edges[1:], np.percentile(blurred, (12, 40)), (0.3, 1)
    )
    tone_curve = np.r_[0, slope.cumsum()]
    level = np.interp(blurred, bin_edges, 0.05 + 0.94 * (tone_curve / tone_curve[-1]) ** 1.12)
    pixel_noise = gaussian_filter(rng.normal(0, 0.014, blurred.shape), 0.7)
    return _quantize_to_uint8(level + pixel_noise + rng.normal(0, 0.0015, blurred.shape[1]))


def simulate_radiometric_camera(radiance: Array, oversampling: int, rng: np.random.Generator) -> Array:
    """Return apparent temperatures in °C (for an emissivity of 1), with lens blur and 60 mK of noise.

    Args:
        radiance: H x W band radiance.
        oversampling: the number of pixels of `radiance` along each side of a sensor pixel.
        rng: the source of sensor noise.
    """
    blurred = gaussian_filter(radiance, 0.45 * oversampling)
    binned = blurred.reshape(len(blurred) // oversampling, oversampling, -1, oversampling).mean((1, 3))
    return compute_apparent_temperature(binned) + rng.normal(0, 0.06, binned.shape)


def simulate_mosaic_camera(stokes: Array, rng: np.random.Generator) -> Array:
    """Return a raw 10-bit frame of a color polarization sensor with Sony's IMX250MYR layout, H x W uint16.

    Args:
        stokes: 3 x H x W x 3; S0, S1 and S2 in linear RGB.
        rng: the source of sensor noise.
    """
    irradiance = gaussian_filter(stokes, (0, 0.8, 0.8, 0)) * _CHANNEL_SENSITIVITIES
    y, x = np.indices(stokes.shape[1:3])
    s0, s1, s2 = irradiance[:, y, x, y // 2 % 2 + x // 2 % 2]
    angle = _MOSAIC_ANGLES[y % 2, x % 2]
    signal = s0 + s1 * np.cos(2 * angle) + s2 * np.sin(2 * angle)
    noisy = _add_sensor_noise(0.95 * signal / np.percentile(signal, 99.95), 60000, 6, rng)
    return np.round(_MOSAIC_WHITE_LEVEL * noisy.clip(0, 1)).astype(np.uint16)


def simulate_angle_images(
    irradiance: Array, normalized_stokes: Array, full_well: float, rng: np.random.Generator
) -> list[Array]:
    """Return noisy linear exposures behind a polarizer at 0, 45, 90 and 135 degrees, each H x W x C.

    Args:
        irradiance: H x W x C; S0, where 1 is `full_well` electrons.
        normalized_stokes: H x W x 2; S1/S0 and S2/S0.
        full_well: sets the shot noise.
        rng: the source of sensor noise.
    """
    q = normalized_stokes[..., :1]
    u = normalized_stokes[..., 1:]
    return [_add_sensor_noise(irradiance * (1 + ratio) / 2, full_well, 6, rng) for ratio in (q, u, -q, -u)]


def simulate_polarization_camera(
    radiance: Array, normalized_stokes: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return uint8 S0 (H x W x 3) and DoLP (H x W), from noisy exposures at 0, 45, 90 and 135 degrees.

    Args:
        radiance: H x W x 3 linear RGB.
        normalized_stokes: H x W x 2; S1/S0 and S2/S0.
        rng: the source of sensor noise.
    """
    i0, i45, i90, i135 = simulate_angle_images(radiance / np.percentile(radiance, 99.9), normalized_stokes, 30000, rng)
    s0 = np.maximum((i0 + i45 + i90 + i135) / 2, 0)
    white_point = np.percentile(s0, 99.9)
    dolp = np.hypot((i0 - i90).mean(2), (i45 - i135).mean(2)) / np.maximum(s0.mean(2), 0.02 * white_point)
    encoded_s0 = (s0 / white_point) ** (1 / 2.2)
    stretched_dolp = dolp / max(np.percentile(dolp, 99.5), 0.25)
    return _quantize_to_uint8(encoded_s0), _quantize_to_uint8(stretched_dolp)
