"""A model card as a tree of tags and text, since the page never parses HTML."""

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

Node = str | list["Node"]


def card_tree(markdown: str) -> Node:
    """`[tag, *children]`, without attributes: a card's links and images stay plain text."""
    tokens = MarkdownIt("commonmark", {"html": False}).enable("table").parse(markdown)
    return ["div", *map(_node, SyntaxTreeNode(tokens).children)]


def _node(node: SyntaxTreeNode) -> Node:
    children = list(map(_node, node.children))
    match node.type:
        case "text":
            return node.content
        case "softbreak":
            return " "
        case "fence" | "code_block":
            return ["pre", node.content]
        case "code_inline":
            return ["code", node.content]
        case "inline" | "link" | "image":
            return ["span", *children]
    return ["span" if node.hidden else node.tag, *children]
