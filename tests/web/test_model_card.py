from renalcast.web.model_card import card_tree


def test_markup_and_links_in_a_card_become_text():
    tree = card_tree("# A\n<script>x</script> [b](https://example.org)")
    paragraph = ["span", "<script>x</script> ", ["span", "b"]]
    assert tree == ["div", ["h1", ["span", "A"]], ["p", paragraph]]
