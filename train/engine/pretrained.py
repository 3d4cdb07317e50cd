"""The stored weights from which a new run starts, and the entries that its record inherits from them."""

import json
from dataclasses import dataclass
from typing import Any, Self

from fusion import hub
from fusion.errors import InputError
from fusion.publishing.credits import find_named_data_sets, list_credited_data_sets
from train.engine.recipe import Recipe

_WHOLE_MODEL_KEYS = ("denoiser", "blend", "scores")
"""The entries of a training record that do not describe its own run."""


@dataclass(frozen=True)
class PretrainedWeights:
    """The network and training record of `--init`, or of the bundled model that provides a recipe's frozen part."""

    recipe: Recipe
    origin: hub.WeightsOrigin
    network: hub.Network
    record: dict[str, Any]
    is_whole_model: bool

    @classmethod
    def load(cls, recipe: Recipe, init: str | None) -> Self | None:
        """Return the weights that `recipe` starts from with `init` as `--init`, or None if all of them are random."""
        model = recipe.model if init else recipe.frozen_part_model
        if model is None:
            return None
        origin = hub.resolve_weights(init or "bundled")
        network = hub.load_torch_network(model, origin)
        return cls(recipe, origin, network, hub.read_config(origin, model.key).get("training", {}), bool(init))

    def initialize_network(self, network: hub.Network) -> None:
        """Copy the tensors into `network`, or into its frozen part. Raise `InputError` if the architectures differ."""
        target = network if self.is_whole_model else network.get_submodule(self.recipe.frozen_part)
        if json.dumps(self.network.architecture) != json.dumps(target.architecture):
            raise InputError(
                f"{self.origin}: its architecture is {self.network.architecture}; expected {target.architecture}"
            )
        target.load_state_dict(self.network.state_dict())

    def extend_record(self, record: dict[str, Any]) -> dict[str, Any]:
        """Return a new run's `record` with these weights' label and license terms, and the frozen part's record."""
        entries: dict[str, Any] = {
            "sources": find_named_data_sets(record["sources"], list_credited_data_sets(self.record)),
            "data_terms": list(self.record.get("data_terms", [])),
        }
        if self.is_whole_model:
            entries["init"] = self.origin.label
        if part := self.recipe.frozen_part:
            # Without an entry for the part, the stored run itself trained it.
            stored_run = {key: value for key, value in self.record.items() if key not in _WHOLE_MODEL_KEYS}
            entries[part] = self.record.get(part, stored_run)
        return record | entries
