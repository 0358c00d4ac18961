"""Pickles a `Model`. Stored pickles name `restore_model`, so it cannot move."""

import copyreg
from typing import Any

import numpy as np

from tenon.model import Model, load
from tenon.support.files import memory_file, path_of


def _reduce_model(model: Model) -> tuple[Any, ...]:
    """The copy has the same code, weights and state."""
    # From protocol 5 on, an array can travel out of band, and is then not copied.
    artifact = np.frombuffer(model._native.contents(), np.uint8)
    state = model.get_state() if model._shared else None
    return restore_model, (artifact, model._load_options), state


def restore_model(artifact: Any, options: dict[str, Any]) -> Model:
    with memory_file("tenon-artifact") as file:
        file.write(artifact)
        file.flush()
        # Nobody else has this file, so a copy would only take memory.
        return load(path_of(file), **options | {"copy_weights": False})


copyreg.pickle(Model, _reduce_model)
