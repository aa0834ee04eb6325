import hypothesis
from hypothesis import strategies as st
import pytest

from ciklo.core.nested_map import NestedMap
from tests.support import vectors


def Maps(values):
  return st.dictionaries(st.sampled_from('abcd'), values, min_size=1).map(NestedMap)


_TREES = Maps(
  st.recursive(st.integers(), lambda x: st.lists(x, min_size=1) | Maps(x), max_leaves=8)
)


@vectors.Cases('nested_map')
def test_order_and_paths_are_lingvos(case):
  tree, expected = vectors.Untag(case['inputs'], NestedMap), case['outputs']
  assert [list(x) if isinstance(x, tuple) else x for x in tree.Flatten()] == expected['flatten']
  assert (tree.Keys(), tree.DebugString()) == (expected['keys'], expected['debug_string'])


@hypothesis.given(_TREES)
def test_a_tree_is_rebuilt_from_its_leaves_or_its_paths(tree):
  assert tree.Transform(str).Pack(tree.Flatten()) == tree
  assert NestedMap().Update(tree) == tree
  assert [tree.GetItem(path) for path in tree.Keys()] == tree.Flatten()


@hypothesis.given(_TREES)
def test_filter_keeps_the_order(tree):
  assert tree.Filter(lambda x: x > 0).Flatten() == [x for x in tree.Flatten() if x > 0]


def test_a_missing_key_suggests_the_nearest():
  with pytest.raises(AttributeError, match="Did you mean 'label'"):
    _ = NestedMap(label=1).lable
