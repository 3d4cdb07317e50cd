"""The model card: one generated section per model, inserted into the repository's existing card."""

import re
from collections.abc import Mapping
from typing import Any

from huggingface_hub import ModelCard

from fusion import hub
from fusion.evaluation.results import score_scenes
from fusion.evaluation.scoring import METRICS
from fusion.example_data import RENDERED_DIRECTORY
from fusion.hub.loading import wrap_weights_errors
from fusion.hub.serialization import parse_loss_weights
from fusion.io.discovery import find_scenes
from fusion.parameters import ModelSpec
from fusion.publishing.credits import CREDITS, list_credited_data_sets
from fusion.publishing.templating import parse_card, render_template
from fusion.registry import get_task

LICENSE_FILE = "LICENSE"
_DEFAULT_METADATA = {
    "library_name": "lumifuse",
    "pipeline_tag": "image-to-image",
    "license": "other",
    "tags": ["image-fusion", "lumifuse"],
}
_LICENSE_METADATA = {"license_name": "training-data-terms", "license_link": LICENSE_FILE}
"""The Hub requires these with `license: other`."""
_SCHEDULE_LABELS = {
    "steps": "steps per stage",
    "steps_done": "completed steps",
    "batch_size": "batch size",
    "accumulate": "batches per step",
    "processes": "processes",
    "crop": "crop size",
    "learning_rate": "peak learning rate",
    "mixed_precision": "mixed precision",
    "seed": "seed",
    "vgg": "perceptual network",
    "init": "fine-tuned from",
    "averaged": "weights averaged as",
    "edited": "edited after training",
}
"""The card's label for each key of the training record."""


def _list_run_records(training: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """Return the record of each run that trained a part of the model, by its heading.

    A quality model's record describes its last run, and contains the record of the part that was frozen in it.
    """
    if "denoiser" not in training and "blend" not in training:
        return {"Training": training}
    return {
        "Training of the denoiser": training.get("denoiser", training),
        "Training of the blend network": training.get("blend", training),
    }


def _summarize_run(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the template's variables for the training `record` of one run."""
    return {
        "command": record.get("command", "not recorded"),
        "extension_commands": record.get("lengthened", ()),
        "pair_counts": {data_set: int(count) for data_set, count in record.get("data", {}).items()},
        "schedule": {label: record[key] for key, label in _SCHEDULE_LABELS.items() if record.get(key) is not None},
    }


def render_section(model: ModelSpec, config: Mapping[str, Any], source: str) -> str:
    """Return the Markdown section of `model`.

    Args:
        model: The model that the section describes.
        config: Its parsed `config.json`.
        source: The value of `--weights` in the section's example command.
    """
    # `config` is indexed here, not in the template, so that a corrupt one raises what `wrap_weights_errors` expects.
    task = get_task(model)
    training = config.get("training", {})
    score_rows = {
        data_set: [f"{scores[name]:.{METRICS[name].decimal_places}f}" for name in task.metric_names]
        for data_set, scores in training.get("scores", {}).items()
    }
    return render_template(
        "model_section",
        model=model,
        task=task,
        source=source,
        loss_weights=parse_loss_weights(model, config),
        runs={heading: _summarize_run(record) for heading, record in _list_run_records(training).items()},
        credits={name: CREDITS[name] for name in list_credited_data_sets(training)},
        stated_terms=training.get("data_terms", ()),
        score_rows=score_rows,
    ).rstrip()


def describe_model(model: ModelSpec, origin: hub.WeightsOrigin, source: str) -> str:
    """Return the section of the weights of `model` in `origin`, with `source` as in `render_section`.

    The network is loaded first, so corrupt weights raise `InputError` and are never published.
    Weights without stored scores are evaluated on the rendered examples.
    """
    hub.load_inference_network(model, origin)
    config = hub.read_config(origin, model.key)
    with wrap_weights_errors(origin, model.key):
        training = config.setdefault("training", {})
        if not training.get("scores"):
            task = get_task(model)
            examples = find_scenes([RENDERED_DIRECTORY / task.name], task.roles).scenes
            scenes = (task.prepare_scene(*example.files, model=model.name, weights=origin) for example in examples)
            training["scores"] = {f"{len(examples)} rendered examples": score_scenes(scenes)}
        return render_section(model, config, source)


def links_license_file(card_text: str) -> bool:
    """Return whether the metadata of `card_text` refers to the repository's `LICENSE_FILE`."""
    return ModelCard(card_text).data.get("license_link") == LICENSE_FILE


def _replace_section(body: str, key: str, section: str) -> str:
    """Return `body` with `section` between the markers of the model `key`, which are appended if missing."""
    # Published cards contain these markers, so their text must not change.
    start_marker = f"<!-- {key}: rewritten at each push -->"
    end_marker = f"<!-- end of {key} -->"
    block = f"{start_marker}\n\n{section}\n\n{end_marker}"
    match = re.search(f"^{start_marker}$.*?^{end_marker}$", body, re.MULTILINE | re.DOTALL)
    if not match:
        return f"{body}\n{block}\n"
    return body[: match.start()] + block + body[match.end() :]


def update_card(previous_text: str, sections: Mapping[str, str]) -> str:
    """Return the card `previous_text`, which may be empty, with `sections` replaced or appended by model key.

    All other text and existing metadata are preserved.
    """
    card = parse_card(ModelCard, previous_text)
    if not card.text.strip():
        card.text = render_template("model_card")
    for key, value in _DEFAULT_METADATA.items():
        card.data[key] = card.data.get(key) or value
    if card.data.get("license") == "other":
        for key, value in _LICENSE_METADATA.items():
            card.data[key] = card.data.get(key) or value
    for key, section in sections.items():
        card.text = _replace_section(card.text, key, section)
    return str(card)
