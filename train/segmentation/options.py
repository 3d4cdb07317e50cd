"""The command-line options of the segmentation experiment."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from train.engine.options import NightInputOptions, PolarizationInputOptions, SaveEveryFlag
from train.engine.schedule import Schedule

_DEFAULT_SEED = 0


@dataclass(frozen=True)
class _ExperimentOptions:
    task: Annotated[Literal["night", "polar"], Option(help="The task of the pairs.")]
    train: Annotated[Path, Option(help="The directory of the training pairs and their label maps.")]
    test: Annotated[Path, Option(help="The same for the test pairs, which are only scored.")]
    classes: Annotated[
        str, Option(metavar="A,B,...|FILE", help="The class names from index 0, or a text file with one per line.")
    ]
    output: Annotated[Path, Option(help="The directory for the report, the figure and each run's files.")]
    labels: Annotated[Path, Option(help="The directory of label maps, relative to --train and --test.")] = Path(
        "labels"
    )
    ignore_index: Annotated[int, Option(help="The label value that is neither trained on nor scored.")] = 255
    model: Annotated[
        list[str] | None, Option(metavar="NAME", help="A fusion model to compare. Repeatable. Default: fast.")
    ] = None
    weights: Annotated[
        list[str] | None,
        Option(metavar="bundled|DIR|REPO[@REV]", help="The weights of each --model. Repeatable, to compare several."),
    ] = None
    seed: Annotated[
        list[int] | None, Option(min=0, max=2**32, help="A seed to train each input with. Repeatable. Default: 0.")
    ] = None
    backbone: Annotated[
        str, Option(metavar="REPO[@REV]|DIR", help="A pretrained transformers ResNet with safetensors weights.")
    ] = "microsoft/resnet-18"
    backbone_stages: Annotated[int, Option(min=3, max=4, help="3 omits the backbone's last stage, for speed.")] = 4
    frozen_stages: Annotated[
        int, Option(min=0, max=4, help="Freeze the backbone's first N stages and its stem, to train faster.")
    ] = 0
    steps: Annotated[int, Option(min=1, help="Optimizer steps per run.")] = 2000
    batch_size: Annotated[int, Option(min=1, help="Crops per batch, in each process.")] = 16
    crop: Annotated[int, Option(min=32, max=1024, help="The side of a crop, in pixels.")] = 224
    learning_rate: Annotated[
        float, Option(min=0, help="The decoder's peak learning rate. The backbone's is 0.3 times this.")
    ] = 1e-3
    resume: Annotated[bool, Option("--resume", help="Keep the finished runs in --output, and continue the others.")] = (
        False
    )
    save_every: SaveEveryFlag = None


@dataclass(frozen=True)
class SegmentationOptions(NightInputOptions, PolarizationInputOptions, _ExperimentOptions):
    """Each field is a flag. It has the input options of both tasks."""

    def list_schedules(self) -> list[Schedule]:
        """Return the schedule of each distinct `--seed`."""
        seeds = dict.fromkeys(self.seed or [_DEFAULT_SEED])
        return [Schedule(self.steps, self.batch_size, self.crop, self.learning_rate, seed) for seed in seeds]
