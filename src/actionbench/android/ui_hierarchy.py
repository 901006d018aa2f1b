"""The UI hierarchy, parsed from a dump of the accessibility tree.

Nodes are thin wrappers around the XML elements, so a large dump takes only its parsing time.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

from lxml import etree

from actionbench.config.patterns import is_full_match
from actionbench.config.steps import ElementSelector
from actionbench.errors import Bounds

_PARSER = etree.XMLParser(
    resolve_entities=False, huge_tree=True, remove_blank_text=True, collect_ids=False
)
_WITH_TEXT = etree.XPath("descendant-or-self::*[@text != '']")


@dataclass(frozen=True)
class UiNode:
    """One element of a dump, with its subtree."""

    element: etree._Element

    @property
    def text(self) -> str:
        return self.element.get("text", "")

    @property
    def desc(self) -> str:
        return self.element.get("content-desc", "")

    @property
    def id(self) -> str:
        return self.element.get("resource-id", "")

    @property
    def class_name(self) -> str:
        return self.element.get("class", "")

    @property
    def package(self) -> str:
        """The window's owner, set by the platform. The app controls the prefix of an id."""
        return self.element.get("package", "")

    def has_flag(self, name: str) -> bool:
        """Return the boolean attribute `name`, such as `clickable` or `password`."""
        return self.element.get(name) == "true"

    @property
    def bounds(self) -> Bounds:
        corners = re.findall(r"-?\d+", self.element.get("bounds", "[0,0][0,0]"))
        left, top, right, bottom = map(int, corners)
        return left, top, right, bottom

    @property
    def center(self) -> tuple[int, int]:
        left, top, right, bottom = self.bounds
        return (left + right) // 2, (top + bottom) // 2

    @property
    def is_visible(self) -> bool:
        left, top, right, bottom = self.bounds
        visibility = self.element.get("visible-to-user", self.element.get("displayed"))
        return visibility != "false" and left < right and top < bottom

    @property
    def window(self) -> UiNode:
        *_, window, _hierarchy = self.element, *self.element.iterancestors()
        return UiNode(window)

    @property
    def is_at_scroll_edge(self) -> bool:
        """Whether it is at the bottom of a scrollable ancestor, so more may be off screen."""
        _, top, _, bottom = self.bounds
        ancestors = map(UiNode, self.element.iterancestors())
        edges = (node.bounds[3] for node in ancestors if node.has_flag("scrollable"))
        return any(edge - bottom < bottom - top for edge in edges)

    def iter_nodes(self) -> Iterator[UiNode]:
        return map(UiNode, self.element.iter(etree.Element))

    def find_labels(self) -> list[UiNode]:
        """Return the visible nodes in this subtree that have text."""
        return [node for node in map(UiNode, _WITH_TEXT(self.element)) if node.is_visible]

    @property
    def visible_text(self) -> str:
        return "\n".join(node.text for node in self.find_labels())

    def find_nodes(self, selector: ElementSelector) -> list[UiNode]:
        query, values = _compile_query(selector)
        text_pattern, desc_pattern = selector.text_matches, selector.desc_matches
        return [
            node
            for node in map(UiNode, query(self.element, **values))
            if node.is_visible
            and (text_pattern is None or is_full_match(text_pattern, node.text))
            and (desc_pattern is None or is_full_match(desc_pattern, node.desc))
        ]

    def find_node(self, selector: ElementSelector) -> UiNode | None:
        return next(iter(self.find_nodes(selector)), None)


class UiHierarchy(UiNode):
    """The root node, whose children are the windows."""

    @classmethod
    def from_xml(cls, xml: str) -> Self:
        """Parse `xml`. Raise ValueError unless it is a hierarchy dump."""
        try:
            root = etree.fromstring(xml.strip().encode(errors="replace"), _PARSER)
        except etree.XMLSyntaxError as error:
            raise ValueError(f"not XML: {error}") from None
        if root.tag != "hierarchy":
            raise ValueError("not a hierarchy dump")
        return cls(root)

    @property
    def windows(self) -> list[UiNode]:
        return [UiNode(element) for element in self.element.iterchildren(etree.Element)]

    @property
    def is_landscape(self) -> bool:
        """Whether the display is rotated by 90° or 270° from its natural orientation."""
        return self.element.get("rotation") in ("1", "3")

    def get_windows(self, package: str) -> list[UiNode]:
        return [window for window in self.windows if window.package == package]

    def find_in_package(self, package: str, selector: ElementSelector) -> list[UiNode]:
        """Return the matches of `selector` in the windows of `package`, in document order."""
        scopes = self._find_by_id(selector.id) if selector.id else self.windows
        app_scopes = (scope for scope in scopes if scope.window.package == package)
        matches = (node for scope in app_scopes for node in scope.find_nodes(selector))
        return list(dict.fromkeys(matches))

    def has_id(self, name: str) -> bool:
        """Return whether any node, even an invisible one, has the id `name` with any prefix."""
        return bool(self._find_by_id(name))

    def _find_by_id(self, name: str) -> list[UiNode]:
        return [UiNode(element) for element in self._id_index.get(_strip_id_prefix(name), ())]

    @cached_property
    def _id_index(self) -> dict[str, list[etree._Element]]:
        """The elements by unqualified id, built once for all selectors."""
        index = defaultdict(list)
        for element in self.element.iterdescendants(etree.Element):
            if resource_id := element.get("resource-id"):
                index[_strip_id_prefix(resource_id)].append(element)
        return index


def normalize_dump_text(text: str) -> str:
    """Replace each character above U+FFFF with two dots, as uiautomator2's dump does."""
    return re.sub("[\U00010000-\U0010ffff]", "..", text)


def _strip_id_prefix(resource_id: str) -> str:
    return resource_id.rpartition(":id/")[2]


@cache
def _compile_query(selector: ElementSelector) -> tuple[etree.XPath, dict[str, str]]:
    """Compile `selector` to XPath. Values are bound as variables, to prevent injection."""
    predicates = {
        "id": "(@resource-id = $id or substring-after(@resource-id, ':id/') = $id)",
        "text": "@text = $text",
        "desc": "@content-desc = $desc",
        "class_name": "@class = $class_name",
        "clickable": "@clickable = $clickable",
    }
    criteria = selector.model_dump(include=set(predicates), exclude_none=True)
    values = {key: str(v).lower() if isinstance(v, bool) else v for key, v in criteria.items()}
    condition = " and ".join(predicates[key] for key in values) or "true()"
    return etree.XPath(f"descendant-or-self::*[{condition}]"), values
