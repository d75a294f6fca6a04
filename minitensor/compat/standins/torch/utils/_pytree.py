"""Nested containers as a flat list of leaves and a description of their structure."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

Context = Any
PyTree = Any
IsLeaf = Callable[[Any], bool] | None


class NodeDef(NamedTuple):
    type: Any
    flatten_fn: Callable[[Any], tuple[list[Any], Context]]
    unflatten_fn: Callable[[Iterable[Any], Context], Any]


SUPPORTED_NODES: dict[Any, NodeDef] = {}


def register_pytree_node(cls: Any, flatten_fn: Any, unflatten_fn: Any, **for_export: Any) -> None:
    """Make a class a container. The keywords serve `torch.export`, and have no effect."""
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn)


_register_pytree_node = register_pytree_node


def _register_mapping(cls: Any) -> None:
    register_pytree_node(
        cls, lambda it: ([*it.values()], [*it]), lambda values, keys: cls(zip(keys, values, strict=True))
    )


_register_mapping(dict)
_register_mapping(OrderedDict)
register_pytree_node(list, lambda it: ([*it], None), lambda values, _: list(values))
register_pytree_node(tuple, lambda it: ([*it], None), lambda values, _: tuple(values))
register_pytree_node(deque, lambda it: ([*it], it.maxlen), deque)
register_pytree_node(NamedTuple, lambda it: ([*it], type(it)), lambda values, cls: cls(*values))
register_pytree_node(
    defaultdict,
    lambda it: ([*it.values()], (it.default_factory, [*it])),
    lambda values, context: defaultdict(context[0], zip(context[1], values, strict=True)),
)


@dataclass
class TreeSpec:
    """The structure of a tree. That of a leaf has no type."""

    type: Any
    context: Context
    children_specs: list["TreeSpec"]

    @property
    def num_leaves(self) -> int:
        return sum(each.num_leaves for each in self.children_specs) if self.type else 1

    def _build(self, leaves: Iterator[Any]) -> PyTree:
        if self.type is None:
            return next(leaves)
        children = [each._build(leaves) for each in self.children_specs]
        return SUPPORTED_NODES[self.type].unflatten_fn(children, self.context)


def LeafSpec() -> TreeSpec:
    """The structure of a leaf."""
    return TreeSpec(None, None, [])


def _get_node_type(tree: PyTree) -> Any:
    return NamedTuple if isinstance(tree, tuple) and hasattr(tree, "_fields") else type(tree)


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves from left to right, and what `tree_unflatten` needs to put them back."""
    kind = _get_node_type(tree)
    if kind not in SUPPORTED_NODES or (is_leaf and is_leaf(tree)):
        return [tree], LeafSpec()
    children, context = SUPPORTED_NODES[kind].flatten_fn(tree)
    parts = [tree_flatten(child, is_leaf) for child in children]
    return [leaf for leaves, _ in parts for leaf in leaves], TreeSpec(kind, context, [it for _, it in parts])


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """The tree that has these leaves."""
    if len(leaves := list(leaves)) != treespec.num_leaves:
        raise ValueError(f"tree_unflatten: the tree holds {treespec.num_leaves} leaves, got {len(leaves)}")
    return treespec._build(iter(leaves))


def tree_leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves from left to right."""
    return tree_flatten(tree, is_leaf)[0]


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """A tree of `func` of each leaf, with the same leaf of any other trees."""
    columns, specs = zip(*(tree_flatten(each, is_leaf) for each in (tree, *rests)), strict=True)
    if any(each != specs[0] for each in specs):
        raise ValueError("tree_map: the trees must have the same structure")
    return tree_unflatten(map(func, *columns), specs[0])


def tree_map_only(kinds: Any, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """`tree_map` for the leaves of some types, or for those of which a function is true."""
    is_test = callable(kinds) and not isinstance(kinds, type)
    return tree_map(
        lambda x: func(x) if (kinds(x) if is_test else isinstance(x, kinds)) else x, tree, is_leaf=is_leaf
    )
