"""The polarization tab."""

from fusion.io.limits import MAX_STACK_LENGTH
from fusion.registry import POLARIZATION
from fusion.ui.option_controls import (
    ANGLES,
    BAYER_PATTERN,
    ENCODING,
    MOSAIC,
    MOSAIC_LAYOUT,
    POLARIZATION_ALIGN,
    WHITE_BALANCE,
)
from fusion.ui.page import Page
from fusion.ui.views import View, define_contribution_view, define_model_views

PAGE = Page(
    task=POLARIZATION,
    title="Polarization",
    slot_labels=("Intensity (S0)", "Polarization (DoLP)"),
    slot_hint="Drop S0 and DoLP, a raw mosaic, a stack, or three or more angles. Videos work too.",
    max_scene_files=MAX_STACK_LENGTH,
    options=(WHITE_BALANCE, POLARIZATION_ALIGN, MOSAIC, MOSAIC_LAYOUT, BAYER_PATTERN, ANGLES, ENCODING),
    downloads={"view": "Save view", "pair": "Save pair", "stokes": "Save Stokes"},
    batch_labels=("S0 files", "DoLP files"),
    batch_hint="Add files, zips or directories. Use a single list for mosaics, angles, or names with _s0 and _dolp.",
    views={
        "fused": View("Fused", "Glass, metal and objects in shadow stand out.", "source"),
        "diffuse": View("Glare removed", "The unpolarized light alone: what lies behind a reflection.", "source", True),
        "specular": View("Reflection", "The polarized light alone: the reflections.", "source", True),
        "polarizer": View("Polarizer", "The scene through a polarizing filter that you can turn.", "source", True),
        "s0": View("S0", "The total intensity, as an ordinary camera sees it."),
        "dolp_map": View("DoLP", "How much of the light is polarized. Brighter is more.", "source"),
        "aolp": View("AoLP", "The direction of the polarization, as hue.", "source", True),
        "tinted": View("AoLP tint", "The direction of the polarization, as hue on the result.", "source", True),
        **define_model_views(
            POLARIZATION,
            denoised="DoLP without its noise.",
            regions="Each tint is one region.",
            weight_map="Brighter where DoLP holds more information than S0.",
            mask="White goes to the DoLP stream, and black to the S0 stream.",
        ),
        "contribution": define_contribution_view("S0", "DoLP"),
    },
    glossary={
        "S0": "is the total intensity: an ordinary photograph.",
        "DoLP": "is the degree of linear polarization: high on glass, water and gloss.",
        "AoLP": "is the angle of that polarization, which follows a surface's orientation.",
    },
    single_file_hint="If this file is a mosaic or four tiles, choose its type under Files > Mosaic.",
)
