"""The metadata of an ONNX file: its origin, its license and the layout of its inputs."""

import json

import fusion
from fusion import hub
from fusion.export.graph import ExportedModule
from fusion.hub.serialization import compute_checksum, to_arrays
from fusion.publishing.credits import CREDITS, list_credited_data_sets


def _describe_license(credits: dict[str, dict[str, object]], stated_terms: list[str]) -> str:
    """Return the terms of a model whose training data have these `credits`, and whose author states `stated_terms`."""
    sentences = ["Lumifuse's Apache License 2.0 does not cover this model. The terms of its training data apply."]
    if any(credit["non_commercial"] for credit in credits.values()):
        sentences.append("For non-commercial use only.")
    if not credits and not stated_terms:
        sentences.append("Those terms were not stated: ask whoever trained the model before you use it.")
    sentences += [f"As stated by the model's author: {terms}" for terms in stated_terms]
    sentences.append("When you redistribute the model, keep this metadata. It is provided without warranty.")
    return " ".join(sentences)


def build_metadata(exported: ExportedModule, origin: hub.WeightsOrigin) -> dict[str, str]:
    """Return the metadata of `exported`, whose weights are from `origin`. Structured values are JSON."""
    module = exported.module
    record = module.training_record
    credits = {name: CREDITS[name]._asdict() for name in list_credited_data_sets(record)}
    structured_values = {
        "training_data": credits,
        "loss_weights": [
            {"name": spec.name, "default": spec.default, "low": spec.low, "high": spec.high}
            for spec in module.network.parameter_specs
        ],
        "options": exported.options,
        "statistics": [{"name": name, "length": length} for name, length in exported.statistic_lengths.items()],
    }
    return {
        "producer": f"Lumifuse {fusion.__version__}",
        "model": module.model_spec.key,
        "weights": f"{origin.repo}@{origin.commit}" if origin.repo else origin.label,
        "weights_sha256": compute_checksum(to_arrays(module.network.state_dict())),
        "license": _describe_license(credits, record.get("data_terms", [])),
        **{name: json.dumps(value) for name, value in structured_values.items()},
    }
