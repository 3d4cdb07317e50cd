from . import losses as losses
from . import metrics as metrics
from .errors import InputError as InputError
from .export.api import export_onnx as export_onnx
from .modules import load_module as load_module
from .registration.alignment import Alignment as Alignment
from .sensors.stokes import Stokes as Stokes
from .tasks.night.api import fuse_night as fuse_night
from .tasks.night.api import prepare_night as prepare_night
from .tasks.night.batch_api import fuse_night_batch as fuse_night_batch
from .tasks.polarization.api import fuse_polarization as fuse_polarization
from .tasks.polarization.api import prepare_polarization as prepare_polarization
from .tasks.polarization.batch_api import fuse_polarization_batch as fuse_polarization_batch
from .tasks.result import Result as Result
from .tasks.scene import Scene as Scene
from .video.api import fuse_night_video as fuse_night_video
from .video.api import fuse_polarization_video as fuse_polarization_video
from .video.pipeline import VideoReport as VideoReport
from .video.streams import NightStream as NightStream
from .video.streams import PolarizationStream as PolarizationStream

__version__: str
