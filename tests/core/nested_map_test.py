import copy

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


def test_a_key_may_be_the_name_of_a_metric_but_not_of_a_method():
  tree = NestedMap(rows=[1, (2, 3)])
  tree['norm/all'] = 4
  assert [tree.Get(x) for x in ('norm/all', 'rows[-1][0]', 'rows.a', '?')] == [4, 2, None, None]
  assert NestedMap().Update(tree) == tree and 'rows[0]' in dir(tree)
  with pytest.raises(AssertionError, match='reserved key'):
    tree.items = 1


def test_a_deep_copy_keeps_the_class_and_shares_other_objects():
  class Own(NestedMap):
    pass

  tree = Own(rows=[object()])
  other = copy.deepcopy(tree)
  assert type(other) is Own and other.rows is not tree.rows and other.rows[0] is tree.rows[0]
