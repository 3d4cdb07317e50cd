"""The polarization task and its models. The loss terms are SGPF-GAN's content terms."""

from dataclasses import replace

from fusion.parameters import ModelSpec, Parameter, TaskSpec, ViewSetting, define_loss_weight

LOSS_WEIGHTS = (
    define_loss_weight("ssim", "Structure", "Takes the texture of whichever image has more.", 1),
    define_loss_weight("intensity", "Tones", "Holds brightness close to the sources' own.", 8),
    define_loss_weight("dolp", "Polarized glow", "DoLP's weight in the tones: lights up gloss.", 1),
)

PAPER_LOSS_WEIGHTS = tuple(
    define_loss_weight(parameter.name, parameter.label, parameter.help, default, symbol)
    for parameter, default, symbol in zip(LOSS_WEIGHTS, (1, 1.33, 0.6), "kλη", strict=True)
)

DENOISE = Parameter("denoise", "Denoise", "Keeps DoLP's speckle out. 0 is off.", 1, 0, 2)

VIEW_SETTINGS = (
    ViewSetting(
        "polarizer_angle",
        "Polarizer angle",
        "Rotates the virtual polarizer, in degrees.",
        views=("polarizer",),
        default=0,
        low=0,
        high=180,
    ),
    ViewSetting(
        "dolp_range",
        "DoLP range",
        "The DoLP at the top of the scale. Fix it to compare images.",
        views=("dolp", "dolp_map"),
        low=0.01,
        high=1,
    ),
)

_SUMMARY = "Polarization: intensity (S0) and degree of linear polarization (DoLP), to one image. "

FAST = ModelSpec(
    task_name="polarization",
    name="fast",
    title="Fast",
    network_path="fusion.models.fast.network:FastNetwork",
    cpu_network_path="fusion.models.fast._numba_network:NumbaNetwork",
    is_real_time=True,
    is_codec_bound=True,
    module_path="fusion.models.fast.polarization:FastPolarizationModule",
    objective_path="fusion.objectives.polarization:FAST",
    scene_path="fusion.tasks.polarization.scenes:FastScene",
    description=_SUMMARY
    + "Lumifuse's own model. A small U-Net predicts, for each cell of a coarse grid, how to blend the two sources"
    " at full size. It is trained without labels, on SGPF-GAN's loss terms and terms against halos, grain"
    " and clipping.",
    limitations="False edges in DoLP appear in the result.",
    loss_weights=LOSS_WEIGHTS,
    options=(DENOISE,),
    presets={
        "Natural": {"ssim": 0.25, "intensity": 64, "dolp": 0.125},
        "Materials": {"intensity": 64, "dolp": 8},
        "Texture": {"ssim": 8, "intensity": 1},
    },
)
QUALITY = replace(
    FAST,
    name="quality",
    title="Quality",
    network_path="fusion.models.denoiser.quality:QualityNetwork",
    cpu_network_path="fusion.models.denoiser._numba_network:NumbaQualityNetwork",
    module_path="fusion.models.denoiser.modules:QualityPolarizationModule",
    objective_path="fusion.objectives.polarization:QUALITY",
    scene_path="fusion.tasks.polarization.quality_scene:QualityScene",
    views={"denoised": "Denoised DoLP"},
    is_app_default=True,
    app_scene_cache_size=8,
    max_app_pixels=50_000_000,
    is_codec_bound=False,
    max_app_video_pixels=1_200_000_000,
    description=_SUMMARY
    + "Lumifuse's own model. A learned denoiser, guided by S0, removes DoLP's noise, which grows as S0 darkens, once"
    " per pair. It only attenuates DoLP's own frequency bands, so it adds no detail. A blend network of the fast"
    " model's design is trained behind it.",
    limitations="False edges in DoLP appear in the result. Polarization that is fainter than the noise is smoothed"
    " with it.",
)
PAPER = ModelSpec(
    task_name="polarization",
    name="paper",
    title="SGPF-GAN",
    network_path="fusion.models.sgpf_gan.network:Generator",
    module_path="fusion.models.sgpf_gan.module:SGPFGANModule",
    objective_path="fusion.objectives.papers:SGPF_GAN",
    scene_path="fusion.tasks.polarization.paper_scene:PaperScene",
    views={"regions": "Regions", "weight_map": "Weight map", "mask": "Mask"},
    accepts_label_maps=True,
    allows_disabled_terms=True,
    app_scene_cache_size=4,
    max_app_pixels=25_000_000,
    max_app_video_pixels=100_000_000,
    description=_SUMMARY + "Lumifuse's implementation of SGPF-GAN: a map of each region's information divides the"
    " image between two generator streams, trained against two discriminators. Its formulas are reconstructed, and"
    " these are not its authors' weights.",
    limitations="DoLP's noise appears in the result. Its only labeled training pairs were rendered.",
    loss_weights=PAPER_LOSS_WEIGHTS,
    options=(replace(DENOISE, default=0),),
    presets={
        "Natural": {"intensity": 5.32, "dolp": 0.15},
        "Materials": {"intensity": 2.66, "dolp": 2.4},
        "Texture": {"ssim": 4, "intensity": 0.665},
    },
)

POLARIZATION = TaskSpec(
    name="polarization",
    command="polar",
    roles=("s0", "dolp"),
    models=(FAST, QUALITY, PAPER),
    metric_names=(
        *("SCD", "AG", "VIF", "MSE", "CC", "PSNR", "Qabf", "MS-SSIM", "SD"),
        *("scene_kept", "standout", "grain"),
    ),
    prepare_path="fusion.tasks.polarization.api:prepare_polarization",
    reader_path="fusion.tasks.polarization.inputs:read_scene",
    video_path="fusion.video.api:fuse_polarization_video",
    module_path="fusion.tasks.polarization.module:PolarizationModule",
    view_settings=VIEW_SETTINGS,
    has_white_balance=True,
    has_multiplexed_files=True,
)
