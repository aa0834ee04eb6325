"""A mesh's text, and how it cuts variables."""

import hypothesis
from hypothesis import strategies as st
import pytest

from ciklo.core import errors
from ciklo.core.base import mesh as mesh_lib
from ciklo.core.state import layouts
from ciklo.core.state import specs

SIZES = st.dictionaries(st.sampled_from(mesh_lib.AXES), st.sampled_from([1, 2, 3, 4]), min_size=1)
AXES = st.tuples(st.sampled_from([1, 5, 12, 48, 1 << 15]), st.sampled_from([None, *mesh_lib.RULES]))


def Spec(shape, axes=(), **fields):
  return specs.Spec('w/var', specs.Kind.WEIGHT, shape=tuple(shape), axes=tuple(axes), **fields)


@hypothesis.given(SIZES)
def test_a_mesh_reads_back_whatever_the_order_and_the_spaces(sizes):
  mesh = mesh_lib.Parse(' , '.join(f'{axis} = {size}' for axis, size in sizes.items()))
  assert dict(mesh.sizes) == {k: x for k, x in sizes.items() if x > 1}
  assert list(mesh_lib.Parse(str(mesh)).sizes) == [x for x in mesh_lib.AXES if x in mesh.sizes]
  assert all(x.size == 12 for x in mesh.Alternatives(12))


@hypothesis.given(st.text('data=fsdp,0123456789 -x\n²', max_size=20))
@hypothesis.example('data=2,data=2')
@hypothesis.example('data=999999999,fsdp=999999999')
def test_any_text_is_a_mesh_or_gets_a_message(text):
  try:
    assert 1 <= mesh_lib.Parse(text).size <= mesh_lib.MOST_DEVICES and text.count('data') < 2
  except errors.UserError as error:
    assert str(error).startswith('--mesh ')


@hypothesis.given(SIZES, st.lists(AXES, max_size=4))
def test_a_layout_divides_each_axis_and_uses_each_of_the_mesh_once(sizes, axes):
  mesh, spec = mesh_lib.Mesh().Resized(**sizes), Spec([x for x, _ in axes], [x for _, x in axes])
  try:
    layout = layouts.Of(spec, mesh)
  except layouts.Misfit:
    assert any(spec.axes)
    return
  assert len(set(used := sum(layout, ()))) == len(used) and set(used) <= set(mesh.sizes)
  assert not any(size % mesh.Size(cuts) for size, cuts in zip(spec.shape, layout, strict=True))
  kept = range(len(axes))[1:]
  assert layouts.Of(spec.Derived('/slot', specs.Kind.TRAINER, 0, kept), mesh) == layout[1:]


@pytest.mark.parametrize(
  'spec, wanted',
  [
    (Spec([8, 32], ['embed', 'mlp']), [('fsdp', 'expert'), ('model',)]),
    (Spec([4, 8, 32], ['expert', 'embed', 'mlp']), [('expert',), ('fsdp',), ('model',)]),
    (Spec([4, 32], ['layers', 'mlp'], stacked=True), [('stage',), ('model',)]),
    (Spec([50257, 8], ['vocab', 'embed']), [(), ('fsdp', 'expert')]),
    (Spec([6, 3, 4]), [('fsdp',), (), ('expert',)]),
    (Spec([7, 9]), [(), ()]),
    (Spec([64], ['embed']), [()]),
    (Spec([8, 8], split=((4, 2), (1, 0))), [('model',), ('stage', 'expert')]),
  ],
)
def test_the_rules(spec, wanted):
  assert list(layouts.Of(spec, mesh_lib.Parse('data=2,fsdp=2,stage=2,expert=2,model=2'))) == wanted
