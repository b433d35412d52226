import pytest

from benchmarks.experiments.publish import publish
from benchmarks.experiments.results import Results


@pytest.fixture
def page(tmp_path):
    path = tmp_path / "page.md"
    path.write_text("Text\n<!-- a -->\nold\n<!-- /a -->\n<!-- a-b -->\nkept\n<!-- /a-b -->\n")
    return path


def test_a_table_replaces_its_own_place_alone(page):
    before = page.read_text()
    publish(Results({"a": "new"}), page)
    assert page.read_text() == before.replace("old", "new")


def test_a_table_without_a_place_is_refused(page):
    with pytest.raises(ValueError, match="no place for c"):
        publish(Results({"c": "new"}), page)
