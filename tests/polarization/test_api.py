"""The bundled fast polarization model on synthetic scenes."""

import cv2
import numpy as np

import fusion
from fusion.registry import POLARIZATION
from tests.images import convert_to_gray, load_small_pair


def test_polarized_object_in_shadow_has_contrast_and_s0_is_preserved():
    s0, dolp = load_small_pair(POLARIZATION, 640, 480, index=1)
    s0[20:160, 440:620] = 20
    dolp[20:160, 440:620] = 15
    dolp[60:120, 500:560] = 200
    fused = convert_to_gray(fusion.fuse_polarization(s0, dolp).image)
    assert fused[65:115, 505:555].mean() - fused[30:50, 460:600].mean() > 60
    blurred = [cv2.GaussianBlur(image, (0, 0), 4).ravel() for image in (fused, convert_to_gray(s0))]
    assert np.corrcoef(*blurred)[0, 1] > 0.85


def test_default_denoising_suppresses_speckle():
    s0, dolp = load_small_pair(POLARIZATION, 640, 480)
    s0[:160] = 25
    dolp[:160] = np.random.default_rng(0).normal(80, 20, (160, 640)).clip(0)
    scene = fusion.prepare_polarization(s0, dolp)
    denoised_deviation = convert_to_gray(scene.fuse().image)[20:130].std()
    noisy_deviation = convert_to_gray(scene.fuse(denoise=0).image)[20:130].std()
    assert denoised_deviation < 0.45 * noisy_deviation


def test_s0_hue_is_preserved():
    s0, dolp = load_small_pair(POLARIZATION, 400, 300, index=1)
    s0_hsv = cv2.cvtColor(s0, cv2.COLOR_RGB2HSV_FULL)
    fused_hsv = cv2.cvtColor(fusion.fuse_polarization(s0, dolp).image, cv2.COLOR_RGB2HSV_FULL)
    is_colored = (s0_hsv[..., 1] > 80) & (s0_hsv[..., 2] > 80)
    assert np.abs((fused_hsv[..., 0] - s0_hsv[..., 0]).view(np.int8)[is_colored]).mean() < 1
