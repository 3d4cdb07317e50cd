"""The night task and its models. The weights' defaults and symbols are CDFFusion's (equations 12 and 15)."""

from dataclasses import replace

from fusion.parameters import ModelSpec, Parameter, TaskSpec, ViewSetting, define_loss_weight

LOSS_WEIGHTS = (
    define_loss_weight("visible", "Visible tones", "Keeps the brightened visible image's tones.", 2, "λ₅"),
    define_loss_weight("infrared", "Thermal tones", "Makes warm objects bright and cold ones dark.", 2, "λ₆"),
    define_loss_weight("auxiliary", "Brighter source", "Follows whichever image is brighter.", 6, "λ₇"),
    define_loss_weight("gradient", "Edges", "Matches the stronger edge of the two images.", 10, "λ₈"),
    define_loss_weight("ssim", "Structure", "Stays like both images, for a softer blend.", 30, "λ₉"),
)

BRIGHTNESS = Parameter("brightness", "Brightness", "Brightens more or less than the automatic gain.", 1, 0.5, 2)
REMOVE_CAST = Parameter(
    "remove_cast", "Remove street-lamp cast", "Turns the lamps' tint white.", 0, 0, 1, is_switch=True
)
OPTIONS = (BRIGHTNESS, REMOVE_CAST)
DENOISE = Parameter("denoise", "Denoise", "Removes noise and JPEG blocks. 0 is off.", 1, 0, 2)

COLORMAP = ViewSetting(
    "colormap",
    "Colormap",
    "The colors from cold to hot.",
    views=("heatmap",),
    default="ironbow",
    choices=("ironbow", "inferno", "rainbow", "turbo", "viridis", "gray"),
)
HOTSPOT_THRESHOLD = ViewSetting(
    "hotspot_threshold", "Threshold", "Hotter values are colored. In the thermal file's unit.", views=("hotspots",)
)

PRESETS: dict[str, dict[str, float]] = {
    "Natural": {"visible": 32, "infrared": 0.5, "auxiliary": 1.5, "ssim": 7.5},
    "Thermal": {"visible": 0.5, "infrared": 32, "auxiliary": 3},
    "Bright": {"auxiliary": 96, "infrared": 0.5},
    "Soft": {"gradient": 2.5, "ssim": 240},
}

_SUMMARY = "Night: a dark visible image and a thermal image, to a bright image in the visible image's colors. "

FAST = ModelSpec(
    task_name="night",
    name="fast",
    title="Fast",
    loss_weights=LOSS_WEIGHTS,
    options=OPTIONS,
    presets=PRESETS,
    network_path="fusion.models.fast.network:FastNetwork",
    cpu_network_path="fusion.models.fast._numba_network:NumbaNetwork",
    is_real_time=True,
    is_codec_bound=True,
    module_path="fusion.models.fast.night:FastNightModule",
    objective_path="fusion.objectives.night:FAST",
    scene_path="fusion.tasks.night.scenes:FastScene",
    description=_SUMMARY
    + "Lumifuse's own model. A small U-Net predicts, for each cell of a coarse grid, how to blend the two sources"
    " at full size. It is trained without labels, on CDFFusion's loss terms and terms against halos, grain"
    " and clipping.",
    limitations="Brightening also shows the visible image's noise and JPEG blocks.",
)
QUALITY = replace(
    FAST,
    name="quality",
    title="Quality",
    network_path="fusion.models.denoiser.quality:QualityNetwork",
    cpu_network_path="fusion.models.denoiser._numba_network:NumbaQualityNetwork",
    module_path="fusion.models.denoiser.modules:QualityNightModule",
    objective_path="fusion.objectives.night:QUALITY",
    scene_path="fusion.tasks.night.quality_scene:QualityScene",
    options=(BRIGHTNESS, DENOISE, REMOVE_CAST),
    views={"denoised": "Denoised visible"},
    is_app_default=True,
    app_scene_cache_size=8,
    max_app_pixels=50_000_000,
    is_codec_bound=False,
    max_app_video_pixels=1_200_000_000,
    description=_SUMMARY
    + "Lumifuse's own model. A learned denoiser, guided by the thermal image, removes noise, JPEG blocks and banding"
    " from the visible image once per pair. It only attenuates the image's own frequency bands, so it adds no detail."
    " A blend network of the fast model's design is trained behind it.",
    limitations="Texture that is fainter than the noise is smoothed with it. The denoiser is trained on synthetic"
    " noise and compression, so it can leave other artifacts, such as stripes, in the image.",
)
PAPER = ModelSpec(
    task_name="night",
    name="paper",
    title="CDFFusion",
    loss_weights=LOSS_WEIGHTS,
    options=OPTIONS,
    presets=PRESETS,
    network_path="fusion.models.cdffusion.network:CDFFusion",
    module_path="fusion.models.cdffusion.module:CDFFusionModule",
    objective_path="fusion.objectives.papers:CDFFUSION",
    scene_path="fusion.tasks.night.paper_scene:PaperScene",
    views={"reflectance": "Reflectance", "illumination": "Illumination"},
    allows_disabled_terms=True,
    app_scene_cache_size=4,
    max_app_pixels=25_000_000,
    max_app_video_pixels=100_000_000,
    description=_SUMMARY + "Lumifuse's implementation of CDFFusion"
    ' ("A Color-Deviation-Free Fusion Network for Nighttime Infrared and Visible Images"): RID-Net splits the'
    " visible image into reflectance and illumination, and a second network fuses the reflectance with the thermal"
    " image. These are not its authors' weights.",
    limitations="Its target is an equalized image, so it amplifies noise and can clip lamps. People stand out little"
    " before a bright background.",
)

NIGHT = TaskSpec(
    name="night",
    command="night",
    roles=("visible", "infrared"),
    models=(FAST, QUALITY, PAPER),
    metric_names=(
        *("SF", "CC", "Nabf", "Qabf", "SCD", "MS-SSIM", "dE"),
        *("mean", "shadow_gain", "standout", "grain", "blown_%"),
    ),
    prepare_path="fusion.tasks.night.api:prepare_night",
    reader_path="fusion.tasks.night.inputs:read_sources",
    video_path="fusion.video.api:fuse_night_video",
    module_path="fusion.tasks.night.module:NightModule",
    view_settings=(COLORMAP, HOTSPOT_THRESHOLD),
    needs_registration=True,
)
