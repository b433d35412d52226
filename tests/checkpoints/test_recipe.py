import pytest

from renalcast.bundled import RECIPES_DIR
from renalcast.checkpoints.recipe import load_recipe
from renalcast.errors import InvalidRecipe

KIDNEY = (RECIPES_DIR / "kidney.toml").read_text()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("cell_hours", "cel_hours", "model.cel_hours"),
        ("traits = { filter = 1 }", "traits = { filtre = 1 }", "'filtre' is not declared"),
        ('"steady", "noisy", ', '"steady", ', "one value for each of the classes"),
        ("shift = 10", "shift = 0", "urine_output can be 0"),
        ("treatments.pd = ", "treatments.capd = ", "'capd' is not declared"),
        ('name = "kidney"', "name = kidney", "not TOML"),
    ],
)
def test_a_faulty_recipe_is_refused_with_the_cause(tmp_path, old, new, cause):
    (tmp_path / "recipe.toml").write_text(KIDNEY.replace(old, new))
    with pytest.raises(InvalidRecipe, match=cause):
        load_recipe(tmp_path / "recipe.toml")


def test_a_recipe_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "recipe.toml").write_text(KIDNEY, "utf-8-sig", newline="\r\n")
    assert load_recipe(tmp_path / "recipe.toml") == load_recipe("kidney")


def test_an_unknown_name_lists_the_bundled_ones():
    with pytest.raises(InvalidRecipe, match="creatinine-additive, kidney"):
        load_recipe("kidny")
