"""Clothed pedestrians in walking poses."""

from typing import Literal

import numpy as np

from .materials import Material, Part, transform_parts
from .meshes import Array, Vector3, make_tube
from .sdf import Capsule, mesh_capsules
from .textures import sample_solid_noise

# One gait cycle: phase, then hip flexion, knee flexion and foot pitch in degrees.
_GAIT_KEYFRAMES = np.array(
    [
        (0, 23, 4, 18),
        (0.15, 18, 16, 0),
        (0.3, 2, 7, 0),
        (0.5, -16, 12, -22),
        (0.62, -8, 42, -58),
        (0.73, 14, 58, -38),
        (0.87, 26, 25, 0),
    ]
)
ClothingStyle = Literal["jacket", "coat", "backpack"]


def _compute_bone_vector(degrees: float, length: float) -> Array:
    """Return a vector of `length`, rotated by `degrees` from -y toward +x."""
    return length * np.array([np.sin(np.radians(degrees)), -np.cos(np.radians(degrees)), 0])


def build_person(
    phase: float, top_color: Vector3, bottom_color: Vector3, style: ClothingStyle = "jacket", height: float = 1.78
) -> list[Part]:
    """Return the parts of a person who walks along +x, on the plane y = 0.

    Args:
        phase: the position in the gait cycle, in [0, 1].
        top_color: the linear RGB reflectance of the jacket or coat.
        bottom_color: the linear RGB reflectance of the trousers.
        style: "coat" also adds long hair and a shoulder bag.
        height: in meters.
    """
    width_scale = 0.88 if style == "coat" else 1.0
    torso_capsules: list[Capsule] = [((0, 1.44, -0.14 * width_scale), (0, 1.44, 0.14 * width_scale), 0.05, 0.05)]
    torso_capsules += [((-0.005, 1.44, 0), (0.005, 1.51, 0), 0.075, 0.06)]
    trousers: list[Capsule] = []
    shoes: list[Capsule] = []
    hands: list[Capsule] = []
    sleeves = []
    for side in (-1, 1):
        hip_flexion, knee_flexion, foot_pitch = (
            np.interp(phase + (side + 1) / 4, _GAIT_KEYFRAMES[:, 0], angles, period=1)
            for angles in _GAIT_KEYFRAMES.T[1:]
        )
        hip = np.array([-0.005, 0.93, 0.08 * side])
        knee = hip + _compute_bone_vector(hip_flexion, 0.43)
        ankle = knee + _compute_bone_vector(hip_flexion - knee_flexion, 0.42)
        calf = knee + _compute_bone_vector(hip_flexion - knee_flexion - 5, 0.14)
        trousers += [
            (hip, knee, 0.092 * width_scale, 0.058 * width_scale),
            (calf, ankle, 0.058 * width_scale, 0.04 * width_scale),
        ]
        trousers += [(knee, calf, 0.05 * width_scale, 0.052 * width_scale)]
        heel = ankle + _compute_bone_vector(foot_pitch - 25, 0.045)
        shoes += [(heel, heel + _compute_bone_vector(foot_pitch + 87, 0.19), 0.04, 0.028), (ankle, heel, 0.04, 0.04)]
        shoulder = np.array([0, 1.41, 0.18 * side * width_scale])
        elbow = shoulder + _compute_bone_vector(-0.9 * hip_flexion, 0.29) + (0, 0, 0.045 * side)
        forearm = _compute_bone_vector(24 - 1.1 * hip_flexion, 1)
        wrist = elbow + 0.24 * forearm
        arm: list[Capsule] = [
            (shoulder, elbow, 0.058 * width_scale, 0.048 * width_scale),
            (elbow, wrist, 0.047 * width_scale, 0.035),
        ]
        sleeves.append(mesh_capsules(arm, 0.01, crease_depth=0.004))
        hands += [(wrist, wrist + 0.07 * forearm, 0.025, 0.031), (wrist, wrist + 0.13 * forearm, 0.02, 0.018)]
        waist = (0.005, 1.1, 0.045 * side * width_scale)
        torso_capsules += [((0.01, 1.33, 0.06 * side * width_scale), waist, 0.108 * width_scale, 0.095 * width_scale)]
        torso_capsules += [
            (
                waist,
                hip + _compute_bone_vector(hip_flexion * 0.7, 0.4 if style == "coat" else 0.12),
                0.085 * width_scale,
                0.118,
            )
        ]
    head: list[Capsule] = [
        ((0.02, 1.69, 0), (0.055, 1.6, 0), 0.078, 0.046),
        ((0, 1.5, 0), (0.015, 1.62, 0), 0.046, 0.043),
    ]
    head += [
        ((0.095, 1.675, 0), (0.111, 1.642, 0), 0.005, 0.011),
        ((0.01, 1.66, -0.068), (0.01, 1.66, 0.068), 0.016, 0.016),
    ]
    hair: list[Capsule] = [((0.03, 1.718, 0), (-0.008, 1.695, 0), 0.068, 0.082)]
    accessories = []
    leather = Material((0.2, 0.09, 0.04), temperature=15)
    if style == "coat":
        hair += [((-0.02, 1.67, z), (-0.07, 1.47, z), 0.06, 0.04) for z in (-0.025, 0.025)]
        accessories += [
            leather(mesh_capsules([((-0.1, y, 0.2), (0.05, y, 0.2), 0.04, 0.04) for y in (0.9, 0.96, 1.02)], 0.04))
        ]
        accessories += [
            leather(make_tube([(x, 1.03, 0.2), (1.2 * x, 1.3, 0.14), (0, 1.5, 0.12)], 0.009)) for x in (-0.1, 0.08)
        ]
    if style == "backpack":
        accessories += [
            leather(mesh_capsules([((-0.16, 1.35, z), (-0.18, 1.12, z), 0.06, 0.08) for z in (-0.06, 0.06)], 0.05))
        ]
    torso = mesh_capsules(torso_capsules, 0.035, crease_depth=0.003)
    torso = torso.split((0.6 if style == "coat" else 0.87) - torso.vertices[:, 1])[0]
    parts = [
        Material((0.55, 0.33, 0.24), temperature=32, emissivity=0.98)(mesh_capsules(head, 0.015, 0.008)),
        Material((0.55, 0.33, 0.24), temperature=29, emissivity=0.98)(mesh_capsules(hands, 0.01)),
        Material((0.045, 0.028, 0.018), temperature=25.5)(mesh_capsules(hair, 0.02, 0.01)),
        Material((0.04, 0.035, 0.03), temperature=21)(mesh_capsules(shoes, 0.02)),
        *accessories,
    ]
    legs = mesh_capsules(trousers, 0.012, crease_depth=0.004)
    for mesh, color, temperature in [
        (legs, bottom_color, 25.5),
        (torso, top_color, 24),
        *((arm, top_color, 24.8) for arm in sleeves),
    ]:
        # Cloth has a higher temperature where it touches the body: on upward-facing surfaces, plus noise for creases.
        contact_offset = 2.5 * mesh.normals[:, 1] + 1.1 * sample_solid_noise(mesh.vertices + phase, 11)
        parts.append(Material(color, temperature=temperature, emissivity=0.96)(mesh, temperature_offset=contact_offset))
    scale = height / 1.78
    return transform_parts(parts, (0, -scale * parts[3].mesh.vertices[:, 1].min(), 0), scale=scale)
