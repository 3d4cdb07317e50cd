"""The public functions of polarization fusion."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name

from fusion import hub
from fusion.errors import InputError, reject_unknown_keywords
from fusion.io.image import ImageSource
from fusion.sensors.input_options import WhiteBalance
from fusion.tasks.polarization.inputs import Angles, read_scene
from fusion.tasks.polarization.readers.labels import Labels, read_labels
from fusion.tasks.polarization.scenes import PolarizationScene
from fusion.tasks.polarization.spec import POLARIZATION
from fusion.tasks.result import Result


def prepare_polarization(
    s0: ImageSource | Sequence[ImageSource],
    dolp: ImageSource | None = None,
    *more: ImageSource,
    model: str = "fast",
    labels: Labels = None,
    weights: hub.WeightsSource = None,
    device: str | None = None,
    align: str | None = None,
    mosaic: str = "auto",
    mosaic_layout: Angles = None,
    bayer_pattern: str | None = None,
    angles: Angles = None,
    encoding: str | None = None,
    white_balance: WhiteBalance = "auto",
    **unknown_keywords: object,
) -> PolarizationScene:
    """Decode and normalize the inputs, and return a scene for repeated fusion.

    Args:
        s0: the intensity image: a path, a PIL image, or an H x W or H x W x 3 RGB array. Alone, it is a raw mosaic,
            a stack of angle images (multi-page TIFF, NPY or array) or a scene's directory.
        dolp: the degree of linear polarization, stretched or not.
        more: three or more images, or a list of them, are angle images.
        model: "fast", "quality", whose DoLP denoiser is learned, or "paper" for SGPF-GAN.
        labels: SGPF-GAN's regions, as one label map or a list of S0's and DoLP's. If None, they are computed.
        weights: a directory of weights, or a Hub repository as "OWNER/NAME" or "OWNER/NAME@REVISION".
            The default is FUSION_WEIGHTS, or else the bundled ones.
        device: "cpu" (the default), "cuda" or "cuda:N".
        align: "resize" stretches DoLP to S0's size even if their aspect ratios differ.
        mosaic: "mono" or "colour" is the sensor type; "tiled" reads the quadrants as four angle images.
        mosaic_layout: the polarizer angles of a 2x2 cell, or of the quadrants, in row-major order, such as
            "45,0,90,135". The default is 90,45,135,0, and 0,45,90,135 for quadrants.
        bayer_pattern: the colors of a color mosaic's top-left cells: "RGGB", "BGGR", "GRBG" or "GBRG".
            By default it is RGGB or GRBG, inferred from the pixels.
        angles: the polarizer angle of each image in degrees, such as "0,30,60,90" or a sequence. By default they
            come from the names of the files or of their directories; four images are otherwise 0,45,90,135.
        encoding: "linear", "display", or a display-encoded depth such as "12-bit". By default an 8-bit S0 and files
            with a color profile are display-encoded, and all else is linear.
        white_balance: "auto" removes a green cast from linear color input; "off" keeps the sensor's colors; three
            numbers are the gains of R, G and B. The Stokes values are never balanced.

    Returns:
        The scene, whose `fuse` takes the loss weights.

    Raises:
        InputError: for an invalid input, option or keyword.
    """
    reject_unknown_keywords(prepare_polarization, unknown_keywords)
    sources = read_scene(
        s0,
        *(() if dolp is None else (dolp,)),
        *more,
        align=align,
        mosaic=mosaic,
        mosaic_layout=mosaic_layout,
        bayer_pattern=bayer_pattern,
        angles=angles,
        encoding=encoding,
        white_balance=white_balance,
    )
    scene_fields = sources.get_scene_fields()
    model_spec = POLARIZATION.get_model(model)
    network = hub.load_inference_network(model_spec, weights, device)
    if (regions := read_labels(labels, sources.s0)) is not None:
        if not model_spec.accepts_label_maps:
            raise InputError(f"only SGPF-GAN accepts label maps, got model {model}: use --model paper, or omit them")
        scene_fields["labels"] = regions
    scene_class: type[PolarizationScene] = resolve_name(model_spec.scene_path)
    return scene_class(model=network, model_spec=model_spec, **scene_fields)


def fuse_polarization(
    s0: ImageSource | Sequence[ImageSource],
    dolp: ImageSource | None = None,
    *more: ImageSource,
    loss_weights: Mapping[str, float] | None = None,
    denoise: float | None = None,
    polarizer_angle: float = 0,
    dolp_range: float | None = None,
    model: str = "fast",
    labels: Labels = None,
    weights: hub.WeightsSource = None,
    device: str | None = None,
    align: str | None = None,
    mosaic: str = "auto",
    mosaic_layout: Angles = None,
    bayer_pattern: str | None = None,
    angles: Angles = None,
    encoding: str | None = None,
    white_balance: WhiteBalance = "auto",
    **unknown_keywords: object,
) -> Result:
    """Fuse S0 and DoLP, angle images or a mosaic. `prepare_polarization` describes the parameters not listed here.

    Args:
        loss_weights: by name. Omitted weights keep their defaults.
        denoise: how strongly DoLP is denoised. The default is 1, or 0 for SGPF-GAN.
        polarizer_angle: the angle of the "polarizer" view, from 0 to 180 degrees.
        dolp_range: the DoLP, from 0.01 to 1, at the top of the scale of the "dolp" and "dolp_map" views. By default
            it is the one that fusion uses.

    Returns:
        The fused image, with its views, settings and scene.

    Raises:
        InputError: for an invalid input, option or keyword.
    """
    reject_unknown_keywords(fuse_polarization, unknown_keywords)
    scene = prepare_polarization(
        s0,
        dolp,
        *more,
        model=model,
        labels=labels,
        weights=weights,
        device=device,
        align=align,
        mosaic=mosaic,
        mosaic_layout=mosaic_layout,
        bayer_pattern=bayer_pattern,
        angles=angles,
        encoding=encoding,
        white_balance=white_balance,
    )
    options = {} if denoise is None else {"denoise": denoise}
    return scene.fuse(loss_weights, polarizer_angle=polarizer_angle, dolp_range=dolp_range, **options)
