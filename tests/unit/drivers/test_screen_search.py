"""Property test for searching a UI hierarchy by resource id."""

from hypothesis import given, settings
from hypothesis import strategies as st

from actionbench.android.ui_hierarchy import UiHierarchy
from actionbench.config.steps import ElementSelector

IDS = st.sampled_from(["a", "b", "app:id/a", "android:id/a", "app:id/b", "x:id/app:id/a"])


def format_node(resource_id, package, children):
    bounds = 'bounds="[0,0][9,9]"'
    return (
        f'<node resource-id="{resource_id}" package="{package}" {bounds}>{"".join(children)}</node>'
    )


def build_node_strategy(children):
    return st.builds(format_node, IDS | st.just(""), st.sampled_from(["app", "other"]), children)


TREES = st.recursive(
    build_node_strategy(st.just([])), lambda inner: build_node_strategy(st.lists(inner, max_size=3))
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(TREES, max_size=3), IDS)
def test_search_by_id_returns_app_matches_in_document_order(windows, resource_id):
    screen = UiHierarchy.from_xml(f"<hierarchy>{''.join(windows)}</hierarchy>")
    app_nodes = [ui_node for window in screen.get_windows("app") for ui_node in window.iter_nodes()]
    expected = [
        ui_node
        for ui_node in app_nodes
        if resource_id in (ui_node.id, ui_node.id.partition(":id/")[2])
    ]
    assert screen.find_in_package("app", ElementSelector(id=resource_id)) == expected
