"""Build the scenes of a polarization stream, from a mosaic, angle images, or S0 and DoLP."""

from collections.abc import Sequence
from dataclasses import replace

from fusion.io.decoded import DecodedImage
from fusion.sensors.capture import AngleCapture, Capture, MosaicCapture
from fusion.sensors.input_format import InputImage
from fusion.sensors.input_options import InputOptions
from fusion.sensors.normalization import SensorLevels
from fusion.tasks.polarization.readers.angles import build_angle_capture, split_tiles
from fusion.tasks.polarization.readers.mosaic import build_mosaic_capture
from fusion.tasks.polarization.readers.pair import normalize_pair
from fusion.tasks.polarization.readers.sources import PolarizationSources
from fusion.tasks.polarization.scenes import PolarizationScene
from fusion.tasks.scene import Settings, Statistics
from fusion.video.frame_scenes import SceneBuilder, select_levels


class PolarizationSceneBuilder(SceneBuilder):
    """Builds scenes like `scene`, that of the first frame, from `image_count` images in the order of its capture."""

    is_single_camera = True

    def __init__(self, scene: PolarizationScene, options: InputOptions, image_count: int) -> None:
        formats = scene.capture.formats if scene.capture else [input_format for _, input_format in scene.input_formats]
        super().__init__(formats[:image_count], options)
        self._scene = scene

    def _build_capture(self, inputs: Sequence[InputImage]) -> Capture | None:
        first_capture = self._scene.capture
        if isinstance(first_capture, MosaicCapture):
            return build_mosaic_capture(inputs[0], first_capture.geometry)
        if isinstance(first_capture, AngleCapture):
            angle_images = inputs if len(inputs) > 1 else split_tiles(inputs[0])
            return build_angle_capture(angle_images, first_capture.angles, inputs[0].image.name)
        return None

    def _assemble_scene(self, images: Sequence[DecodedImage], levels: SensorLevels) -> PolarizationScene:
        inputs = self._attach_formats(images)
        levels.white_balance = levels.white_balance or self._options.white_balance
        if capture := self._build_capture(inputs):
            sources = PolarizationSources.from_capture(capture, levels, self._scene.input_formats, None, (), ())
        else:
            sources = normalize_pair(inputs[0], inputs[1], levels)
        held_fields = {name: getattr(self._scene, name) for name in ("georeference", "notes", "aolp_notes")}
        return replace(self._scene, **sources.get_scene_fields() | held_fields)

    def estimate_statistics(self, images: Sequence[DecodedImage], settings: Settings) -> Statistics:
        levels = SensorLevels()
        scene = self._assemble_scene(images, levels)
        return {**vars(levels), **scene.estimate_statistics(settings)}

    def build_scene(self, images: Sequence[DecodedImage], statistics: Statistics) -> PolarizationScene:
        scene = self._assemble_scene(images, select_levels(statistics))
        scene.set_statistics(statistics)
        return scene
