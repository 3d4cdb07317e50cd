"""The night tab."""

from fusion.registry import NIGHT
from fusion.ui.option_controls import BLACK_HOT, EMISSIVITY, ENCODING, NIGHT_ALIGN, REFLECTED_TEMPERATURE, THERMAL_RANGE
from fusion.ui.page import Page
from fusion.ui.views import View, define_contribution_view, define_model_views

PAGE = Page(
    task=NIGHT,
    title="Low-light IR/VIS",
    slot_labels=("Visible", "Infrared"),
    slot_hint="Drop two images or videos, or one radiometric file from a thermal camera.",
    max_scene_files=2,
    options=(EMISSIVITY, REFLECTED_TEMPERATURE, NIGHT_ALIGN, BLACK_HOT, THERMAL_RANGE, ENCODING),
    downloads={"view": "Save view", "pair": "Save aligned pair"},
    batch_labels=("Visible files", "Infrared files"),
    batch_hint="Add files, zips or directories. They pair by name. Use a single list for names with _vis and _ir.",
    views={
        "fused": View("Fused", "Brightened and in true color, with warm objects standing out.", "source"),
        "heatmap": View("Heatmap", "The thermal image in color, from cold to hot.", None),
        "hotspots": View("Hotspots", "Colored only above the threshold, with the hottest spots marked.", None),
        "visible": View("Visible", "The visible image, as the camera took it."),
        "infrared": View("Infrared", "The thermal image: brighter is warmer."),
        "enhanced": View("Enhanced", "The visible image brightened, with no thermal image in it."),
        **define_model_views(
            NIGHT,
            denoised="The visible image without its noise.",
            reflectance="The scene without its lighting.",
            illumination="The lighting. Times the reflectance, it gives the visible image without its haze.",
        ),
        "contribution": define_contribution_view("visible", "infrared"),
        "alignment": View("Alignment", "The thermal edges, in orange, should lie on the visible image's.", None),
    },
    has_thermal_values=True,
    single_file_hint="If this file has a thermal camera's counts, Swap shows its heatmap.",
)
