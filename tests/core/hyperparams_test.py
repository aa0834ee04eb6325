import codecs
import dataclasses
import enum

from google.protobuf import text_format
import hypothesis
from hypothesis import strategies as st
import pytest
import tensorflow as tf

from ciklo.core import errors
from ciklo.core import files
from ciklo.core import hyperparams
from ciklo.core import hyperparams_pb2
from ciklo.core import layers
from ciklo.core import symbolic
from ciklo.core.config import literals
from tests.support import vectors


class Colour(enum.Enum):
  RED = 1
  BLUE = 2


@dataclasses.dataclass
class Record:
  sizes: list
  dtype: tf.DType


def Make(**fields):
  p = hyperparams.Params()
  for name, value in fields.items():
    p.Define(name, value, '')
  return p


def Sample():
  inner = Make(dim=4, rate=0.5)
  return Make(
    steps=10, flag=True, label='x', free=None, dtype=tf.float32, colour=Colour.RED, sizes=[1, 2],
    inner=inner, stack=[inner.Copy(), inner.Copy()], named={'a': inner.Copy()},
  )  # fmt: skip


_SCALARS = st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
_VALUES = st.recursive(
  _SCALARS.filter(lambda x: x != 'NoneType'),
  lambda inner: (
    st.lists(inner, min_size=1, max_size=3) | st.dictionaries(st.text(), inner, max_size=3)
  ),
  max_leaves=6,
)


@vectors.Cases('params_text')
def test_text_is_lingvos(case):
  text, types = vectors.Untag(case['params']).ToText(include_types=True)
  assert (text, types) == (case['outputs']['text'], case['outputs']['types'])


@hypothesis.given(_VALUES)
def test_text_round_trips(value):
  assert Make(x=None).FromText(Make(x=value).ToText()).x == value


@hypothesis.given(_VALUES)
def test_proto_round_trips(value):
  p = Sample().Set(free=value)
  message = text_format.Parse(text_format.MessageToString(p.ToProto()), type(p.ToProto())())
  assert hyperparams.Params.FromProto(message) == p


def Records():
  return Make(
    record=Record([1], tf.float32), feature=tf.io.FixedLenFeature([2], tf.int64), kind=Record,
    message=hyperparams_pb2.HyperparamValue(int_val=4), keyed={(1, 2): 3}, ordered={'b': 1, 'a': 2},
  )  # fmt: skip


def test_records_and_messages_round_trip():
  changed = Records().Set(
    record=Record([2, 3], tf.int32), feature=tf.io.FixedLenFeature([], tf.string, 'x'), kind=Colour,
    message=hyperparams_pb2.HyperparamValue(string_val='a/b'),
  )  # fmt: skip
  assert Records().FromText(changed.ToText()) == changed
  message = changed.ToProto()
  assert message.items['ordered'].dict_val.items['a'].int_val == 2
  read = hyperparams.Params.FromProto(message)
  assert read == changed and list(read.ordered) == ['b', 'a']


def test_the_proto_forms_of_the_release_are_read():
  stored = f"""
    items {{ key: 'c' value {{ instance_val {{ type: '{__name__}/Colour' member: 'RED' }} }} }}
    items {{ key: 'd' value {{ dict_val {{ keys {{ string_val: 'a' }}
      values {{ int_val: 1 }} }} }} }}
    items {{ key: 'r' value {{ instance_val {{ type: '{__name__}/Record'
      fields {{ key: 'sizes' value {{ list_val {{}} }} }}
      fields {{ key: 'dtype' value {{}} }} }} }} }}
  """
  read = hyperparams.Params.FromProto(text_format.Parse(stored, hyperparams_pb2.Hyperparam()))
  assert read == Make(c=Colour.RED, d={'a': 1}, r=Record([], None))


def test_a_symbolic_size_keeps_its_symbol_through_a_proto():
  x = symbolic.Symbol('x')
  read = hyperparams.Params.FromProto(Make(x=x, y=(3 * x + 1) // 2).ToProto())
  with symbolic.SymbolToValueMap(symbolic.STATIC_VALUES, {read.x: 5}):
    assert read.x == x and symbolic.ToStatic(read.y) == 8


@pytest.mark.parametrize('kind', ['enum_val', 'proto_val', 'named_tuple_val', 'symbolic_val'])
def test_a_proto_calls_nothing_but_the_kind_of_class_that_it_says(kind):
  message = hyperparams_pb2.Hyperparam()
  if kind == 'symbolic_val':
    spelled = Make(x=(dict, 'name', {})).ToProto().items['x']
    message.items['x'].symbolic_val = spelled.SerializeToString()
  else:
    getattr(message.items['x'], kind).type = 'builtins/dict'
  with pytest.raises(errors.UserError, match='is no'):
    hyperparams.Params.FromProto(message)


def test_a_value_without_a_stored_form_is_not_restored():
  message = Make(x=object(), y=1j).ToProto()
  assert [message.items[name].string_repr_val for name in 'xy'] == ['object', '1j']
  with pytest.raises(TypeError, match='only as the text'):
    hyperparams.Params.FromProto(message)


def test_params_from_a_proto_instantiate():
  p = layers.FCLayer.Params().Set(name='fc', input_dim=2, output_dim=3)
  assert hyperparams.Params.FromProto(p.ToProto()).Instantiate().vars.w.shape == [2, 3]


@hypothesis.given(
  st.sampled_from(Sample().GetKeys()), st.text('[](){},:;\'"\\#\n .-e1aTrue<>', max_size=20)
)
def test_any_text_is_applied_or_refused_whole(key, value):
  p = Sample()
  try:
    p.FromText(f'inner.dim : 9\n{key} : {value}')
  except errors.UserError:
    assert p == Sample()
  else:
    assert p.inner.dim == 9


def test_paths_reach_fields_and_items():
  p = Sample().Set(**{'inner.dim': 5, 'stack[1].dim': 6, "named['a'].dim": 7, 'sizes[-1]': 8})
  assert (p.inner.dim, p.stack[0].dim, p.Get('stack[1].dim'), p.named['a'].dim) == (5, 4, 6, 7)
  assert p.sizes == [1, 8]
  assert 'dim' not in p.Delete('inner.dim').inner


def test_a_copy_shares_nothing():
  p = Sample()
  copy = p.Copy()
  copy.stack[0].dim = 0
  copy.sizes.append(3)
  assert p == Sample() != copy


def test_frozen_params_refuse_every_change():
  p = Sample()
  p.Freeze()
  for change in (lambda: p.Set(steps=1), lambda: p.Delete('steps'), lambda: p.FromText('steps:1')):
    with pytest.raises(TypeError, match='immutable'):
      change()


def test_diff_lists_what_differs():
  assert Sample().TextDiff(Sample().Set(steps=3)) == '> steps: 10\n< steps: 3\n'


@pytest.mark.parametrize(
  'key, text, value',
  [
    ('steps', '1e3', 1000),
    ('free', '0.25', 0.25),
    ('flag', 'false', False),
    ('label', 'plain words', 'plain words'),
    ('label', "'a;b' # comment", 'a;b'),
    ('label', "['RELU', 'NONE']", ['RELU', 'NONE']),
    ('inner.rate', '1', 1.0),
    ('dtype', 'bfloat16', tf.bfloat16),
    ('colour', 'BLUE', Colour.BLUE),
    ('sizes', '(3, 4, 5,)', [3, 4, 5]),
  ],
)
def test_text_takes_the_type_of_its_field(key, text, value):
  found = Sample().FromText(f'{key} : {text}').Get(key)
  assert found == value and type(found) is type(value)


@pytest.mark.parametrize(
  'text, message',
  [
    ('flag : Flase', "'flag' takes True or False"),
    ('steps : 1.5', "'steps' takes a whole number"),
    ('steps : None', "'steps' takes a whole number"),
    ('inner.rat : 1', "Did you mean 'inner.rate'"),
    ('stack[2].dim : 1', 'has 2 items'),
    ("free : __import__('os').getcwd()", "for 'free'"),
    ('steps 3', "expected 'key : value'"),
    ('free : ' + '[' * 10_000, 'nest at most'),
  ],
  ids=lambda x: x[:20],
)
def test_a_mistake_names_its_key(text, message):
  with pytest.raises(errors.UserError, match=message):
    Sample().FromText(text)


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig', 'utf-16', 'utf-32'])
@pytest.mark.parametrize('newline', ['\n', '\r\n', '\r'])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
  path = tmp_path / 'overrides.txt'
  path.write_bytes(newline.join(['steps : 3', '', '# note', "label : 'é'"]).encode(encoding))
  assert Sample().FromText(files.ReadText(str(path), 1000)) == Sample().Set(steps=3, label='é')


@pytest.mark.parametrize(
  'content, message',
  [
    (b'a : 1\nb : \xe9', ':2: not valid text'),
    (codecs.encode('a', 'utf-16-le'), 'UTF-16'),
    (b' ' * 101, 'limit'),
  ],
)
def test_an_unreadable_file_names_the_cause(tmp_path, content, message):
  (tmp_path / 'x').write_bytes(content)
  with pytest.raises(errors.UserError, match=message):
    files.ReadText(str(tmp_path / 'x'), 100)


def test_an_error_in_a_file_names_its_line():
  with pytest.raises(errors.UserError, match=r'^f\.txt:3: '):
    list(literals.Entries('a : 1\n\nb : [1,', 'f.txt'))
