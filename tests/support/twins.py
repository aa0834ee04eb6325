"""Runs one case in either library, so that Ciklo can be held to what Lingvo gave.

A module of `tests/ported/twins` marks its cases with `Case`. A case builds layers in a graph and
returns a nest of tensors or Python values. Each variable gets values that follow from its name, so
a record holds no weights: only the variables' names and shapes, a digest of each output, and one of
the gradient by each variable and each `Input`. `dev/record_twins.py` writes the records.
"""

import itertools
import json
import pathlib
import zlib

import numpy as np

from ciklo import compat as tf
from ciklo.core import cluster_factory
from ciklo.core import py_utils

_SHOWN = 12
_inputs = {}
CASES = {}


def Case(*variants, do_eval=False, gradients=True, compiles=True, tolerance=1e-4, slow=False):
  """Marks a function as a case, or as one for each variant, which it then takes as an argument.

  Args:
    *variants: as a rule, dicts of fields. Their position names them.
    do_eval: the mode.
    gradients: whether they are compared too.
    compiles: whether XLA has to give the same.
    tolerance: relative and absolute.
    slow: whether the quick tests leave it out.
  """

  def Mark(function):
    own = CASES.setdefault(function.__module__.rpartition('.')[2], {})
    for i, arguments in enumerate([(x,) for x in variants] or [()]):
      own[function.__name__ + f'-{i}' * bool(variants)] = py_utils.NestedMap(
        build=lambda arguments=arguments: function(*arguments),
        do_eval=do_eval,
        gradients=gradients,
        compiles=compiles,
        tolerance=tolerance,
        slow=slow,
      )
    return function

  return Mark


def Values(name, *shape):
  """Returns float32 values around 0 that depend on the name and the shape alone."""
  return np.float32(np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape))


def Input(name, *shape):
  """Returns `Values` as a tensor, by which the case is differentiated."""
  _inputs[name] = tf.identity(tf.constant(Values(name, *shape)))
  return _inputs[name]


def Ids(name, limit, *shape):
  """Returns int32 values below `limit`."""
  return tf.constant(np.int32((Values(name, *shape) + 1) / 2 * limit))


def Paddings(lengths, time):
  """Returns [batch, time]."""
  return tf.constant(np.float32(np.arange(time) >= np.array(lengths)[:, None]))


def Layer(params, **fields):
  """Returns a layer, named `layer` unless it has a name. A field's name may be a path."""
  return params.Copy().Set(**{'name': params.name or 'layer', **fields}).Instantiate()


def Run(case, compiled=False):
  """Returns the record of a case."""
  _inputs.clear()
  with tf.Graph().as_default(), cluster_factory.SetEval(case.do_eval):
    step = py_utils.GetOrCreateGlobalStepVar()
    found = {}

    def Build():
      found.update(_Leaves(case.build()))
      tensors = {path: x for path, x in found.items() if tf.is_tensor(x)}
      tensors = {path: tf.convert_to_tensor(x) for path, x in tensors.items()}
      return tensors, _Gradients(tensors) if case.gradients else {}

    fetches = tf.function(Build, jit_compile=True, autograph=False)() if compiled else Build()
    variables = {x.name.removesuffix(':0'): x for x in tf.global_variables() if x is not step}
    with tf.Session() as session:
      given = {
        x.initializer.inputs[1]: _Weights(name, x)
        for name, x in variables.items()
        if x.dtype.is_floating
      }
      session.run([tf.global_variables_initializer(), tf.tables_initializer()], given)
      outputs, gradients = session.run(fetches)
  return {
    'variables': {name: x.shape.as_list() for name, x in sorted(variables.items())},
    'outputs': {path: _Digest(x) for path, x in sorted({**found, **outputs}.items())},
    'gradients': {name: _Digest(x)['sums'] for name, x in sorted(gradients.items())},
  }


def Stored(module):
  """Returns Lingvo's records of a module's cases, by name."""
  return json.loads(
    (pathlib.Path(__file__).parents[1] / f'vectors/twins/{module}.json').read_text()
  )


def AssertSame(found, expected, tolerance):
  """Compares two records."""
  assert found['variables'] == expected['variables']
  assert list(found['outputs']) == list(expected['outputs'])
  for path, wanted in expected['outputs'].items():
    own = found['outputs'][path]
    assert (path, own.keys(), own.get('shape')) == (path, wanted.keys(), wanted.get('shape'))
    assert (path, own.get('exact')) == (path, wanted.get('exact'))
    for part in wanted.keys() & {'first', 'sums'}:
      np.testing.assert_allclose(own[part], wanted[part], tolerance, tolerance, err_msg=path)
  for name in {**found['gradients'], **expected['gradients']}:
    own, wanted = (x['gradients'].get(name, [0, 0]) for x in (found, expected))
    np.testing.assert_allclose(own, wanted, tolerance, tolerance, err_msg=f'gradient by {name}')


def _Weights(name, variable):
  values = 0.5 * Values(name, *variable.shape)
  return (values + 1 if 'variance' in name else values).astype(variable.dtype.as_numpy_dtype)


def _Leaves(node, path=''):
  if hasattr(node, '_asdict'):
    node = node._asdict()
  if not isinstance(node, (dict, list, tuple)):
    return [(path, node)] if node is not None else []
  items = node.items() if isinstance(node, dict) else enumerate(node)
  return list(itertools.chain(*(_Leaves(x, f'{path}.{key}'.lstrip('.')) for key, x in items)))


def _Gradients(tensors):
  floats = [tf.cast(x, tf.float32) for x in tensors.values() if x.dtype.is_floating]
  with tf.init_scope():
    sources = {x.name.removesuffix(':0'): x for x in tf.trainable_variables()} | _inputs
  if not (floats and sources):
    return {}
  loss = tf.add_n([tf.reduce_sum(tf.sin(tf.clip_by_value(x, -1e3, 1e3))) for x in floats])
  pairs = zip(sources, tf.gradients(loss, list(sources.values())), strict=True)
  return {name: tf.convert_to_tensor(x) for name, x in pairs if x is not None}


def _Digest(value):
  """Floats are kept as their first few, and two weighted sums. All else is kept whole."""
  x = np.asarray(value)
  if x.dtype.kind not in 'fV':
    exact = [y.decode(errors='backslashreplace') if isinstance(y, bytes) else y for y in x.flat]
    return {'shape': list(x.shape), 'exact': [np.asarray(y).tolist() for y in exact]}
  flat = np.clip(x.astype(np.float64).ravel(), -1e3, 1e3)  # Masked logits differ past that.
  sums = Values('sums', 2, flat.size) @ flat / max(flat.size, 1) ** 0.5
  first, sums = ([float(f'{y:.6g}') for y in part] for part in (flat[:_SHOWN], sums))
  return {'shape': list(x.shape), 'first': first, 'sums': sums}
