"""Variants of a checkpoint that differ in their manifest alone."""

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.checkpoints.store import save_checkpoint


def save_variant(checkpoint, path, *, name="kidney", **manifest):
    """Each path gets its own version."""
    recipe = checkpoint.recipe.model_copy(update={"name": name, "description": path.name})
    changed = checkpoint.manifest.model_copy(update={"recipe": recipe, **manifest})
    variant = Checkpoint(changed, checkpoint.parameter_sets)
    save_checkpoint(variant, path, replace=True)
    return variant
