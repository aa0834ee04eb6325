"""The helpers of `py_utils`, `compat` and `cluster_factory`."""

import numpy as np

from ciklo import compat as tf
from ciklo.core import base_layer
from ciklo.core import cluster_factory
from ciklo.core import hyperparams
from ciklo.core import metrics
from ciklo.core import py_utils
from tests.support import twins

NestedMap = py_utils.NestedMap


def Fields(**values):
  p = hyperparams.Params()
  for name, value in values.items():
    p.Define(name, value, '')
  return p


@twins.Case()
def Shapes():
  x = twins.Input('x', 2, 3, 4)
  return [
    py_utils.RepeatDim(x, 2, 1),
    py_utils.AppendDims(x, 2),
    py_utils.ExpandTo(x, 4),
    py_utils.ExpandAndPadOrTrimTo(x[:1], [5, 4, 2, 7], 3),
    py_utils.PadOrTrimTo(x, [2, 5, 2], 1, pad_after_contents=False),
    py_utils.PadOrTrimTo(x, [-1, 5, 2]),
    py_utils.PadOrTrimTo(x, tf.shape(x[:1, :2])),
    py_utils.ApplyPadding(twins.Paddings([2], 3)[0][:, None], x),
    py_utils.ShiftLeft(x, 2, 5.0),
    py_utils.Zeros([2, tf.Dimension(3)]),
    py_utils.GetSize(x),
    py_utils.CausalSelfAttenPadding(3, tf.float32),
    py_utils.ConcatRecursively(py_utils.SplitRecursively(NestedMap(a=[x], b=-x), 2)[::-1]),
    py_utils.StackTensorsRecursively([NestedMap(a=x), NestedMap(a=-x)]),
  ]


@twins.Case()
def Sequences():
  x, y = twins.Input('x', 3, 4, 2), twins.Input('y', 3, 3, 2)
  paddings, others = twins.Paddings([4, 2, 0], 4), twins.Paddings([1, 3, 2], 3)
  ids = tf.constant([[3, 3, 4, 3], [5, 6, 6, 6], [1, 1, 1, 1]])
  return [
    py_utils.SequencePaddings([[1, 3]], 4),
    py_utils.PadSequenceTo([x, -x], paddings, 6, 2.0),
    py_utils.ReversePaddedSequence(tf.transpose(x, [1, 0, 2]), tf.transpose(paddings)[:, :, None]),
    py_utils.ConcatenatePaddedSequences(x, y, paddings, others),
    py_utils.ConcatenatePaddedSequences(
      *map(tf.transpose, (x[..., 0], y[..., 0], paddings, others)), 0
    ),
    py_utils.CreateIdsAndLabels(ids, paddings),
    py_utils.CreateIdsAndLabels(ids, paddings, 7, 8, trim=True),
    py_utils.MergeDuplicateIds(ids, paddings, NestedMap(x=x)),
    py_utils.GetSoftmaxProbsBySeqIndices(x, ids % 2, keepdims=True),
  ]


@twins.Case(compiles=False)
def ShapedByData():
  x = twins.Input('x', 2, 4, 2)
  return [
    py_utils.TrimTrailingPaddings(x, twins.Paddings([1, 3], 4)),
    py_utils.SequencesToDebugStrings(tf.constant([[1, 2, 3], [4, 5, 6]]), tf.constant([3, 1])),
  ]


@twins.Case()
def Arithmetic():
  x, w, blocks = twins.Input('x', 2, 3, 4), twins.Input('w', 4, 5), twins.Input('blocks', 2, 2, 3)
  return [
    py_utils.ProjectLastDim(x, w, 4, 5),
    py_utils.Matmul(x[0], x[1], transpose_b=True),
    py_utils.BlockDiagonalProjectLastDim(x, blocks, 4, 6, 2, twins.Input('mix', 2, 2)),
    py_utils.ArgMax(x),
    py_utils.TopK(x, 2),
    py_utils.CumSum(x, 1, exclusive=True),
    [py_utils.SumSquared([x, w]), py_utils.SumAbs([x, w]), py_utils.ReduceRms(x)],
    py_utils.DivideNoNan(x, tf.nn.relu(x - 0.2) * 9),
    py_utils.MaybeSoftCapLogits(x, 0.5),
    py_utils.Softmax(x, 1, extra_logit=0.3),
    [py_utils.PiecewiseConstant(at, [2, 5], [0.1, 0.2, 0.3], tf.float32) for at in (1, 2, 9)],
    [py_utils.HasNanOrInf(x), py_utils.HasNanOrInf(tf.constant([1, np.inf]))],
  ]


@twins.Case()
def Losses():
  x, ids, alpha = twins.Input('x', 2, 3, 4), twins.Ids('ids', 4, 2, 3), tf.constant([0.1, 1, 2, 3])
  probs, weights = tf.nn.softmax(twins.Input('p', 2, 3, 4)), tf.abs(x[..., 0])
  parts = [{'a': (x[0, 0, i], weights[0, i]), f'only{i}': (1.0 + i, 2.0)} for i in range(2)]
  return [
    py_utils.SoftmaxCrossEntropyFocalLoss(x, ids, alpha=alpha, gamma=2.0),
    py_utils.SoftmaxCrossEntropyFocalLoss(x, None, probs, alpha, 1.5, True),
    py_utils.SigmoidCrossEntropyFocalLoss(x, tf.round(probs * 2), 0.25, 2.0),
    py_utils.WeightedAvg(x[..., 1], weights, axis=1),
    py_utils.WeightedAvgOfMetrics(parts),
    py_utils.CombineMetrics(list(zip(parts, [0.3, 2.0], strict=True))),
    py_utils.ConcatPerExampleTensors([{'a': x}, {'a': probs}]),
  ]


@twins.Case(gradients=False, compiles=False)
def Gradients():
  table, w, bias, idle = (
    py_utils.CreateVariable(name, py_utils.WeightParams([4, 2], collections=collections))
    for name, collections in dict(t=[], w=[], b=[py_utils.SKIP_LP_REGULARIZATION], i=[]).items()
  )
  loss = tf.reduce_sum(tf.sin(tf.gather(table, [2, 0, 2, 2]) * w + bias))
  pairs = py_utils.ComputeGradients(loss, NestedMap(t=table, w=[w, bias], x=w, idle=idle, n=None))
  l1, l2 = (py_utils.AdjustGradientsWithLpLoss(pairs, 0.1, p) for p in (1.0, 2.0))
  masks = {x.name: 0.5 * i for i, x in enumerate([w, bias, table])}
  changed = [
    pairs,
    l1[1],
    l2[1],
    py_utils.MaskGradients(pairs, masks),
    py_utils.ApplyGradMultiplier(pairs, tf.constant(0.3)),
    py_utils.ApplyGradNormClipping(pairs, 0.2),
  ]
  values = [x.Transform(lambda pair: getattr(pair.grad, 'values', pair.grad)) for x in changed]
  return values, l1[0], l2[0], len(py_utils.Flatten(pairs)), py_utils.HasNanOrInfGradient(pairs)


@twins.Case(compiles=False)
def Seeds():
  p, x = base_layer.BaseLayer.Params().Set(random_seed=7), twins.Input('x', 3, 4)
  py_utils.ResetStepSeed(5)
  with py_utils.StepSeedIncrementContext(3):
    first = py_utils.GenerateStepSeedPair(p, 2)
  second = py_utils.GenerateStepSeedPair(p)
  return [
    [first, second, py_utils.GetStepSeed(), py_utils.GenerateSeedFromName('a/b')],
    py_utils.DeterministicDropout(x, 0.6, second),
    py_utils.DeterministicDropout(x, 0.6, first, [3, 1]),
    py_utils.DeterministicVN(p, [3], 1.0, 2.0, use_uniform_noise=True),
  ]


@twins.Case(compiles=False)
def Functions():
  x, w = twins.Input('x', 2, 2), twins.Input('w', 2, 2)

  def Backward(xs, ys, dys):
    return NestedMap(x=3 * dys[0] + xs.x), [ys[0] * dys[0]]

  def Square(state):
    state.x *= state.x
    return state

  @tf.Defun(tf.float32, python_grad_func=lambda op, dy: dy * op.inputs[0])
  def Twice(a):
    return 2 * a

  start = NestedMap(x=tf.stop_gradient(x))
  return [
    py_utils.CallDefun(lambda xs: [xs.x @ w], NestedMap(x=x), Backward),
    py_utils.If(x[0, 0] < 2, NestedMap(x=x), Square, lambda state: state),
    py_utils.ForLoop(lambda i, s: NestedMap(x=s.x + tf.cast(i, tf.float32)), 1, 6, 2, start),
    Twice(x),
    tf.stop_gradient(tf.InplaceUpdate(start.x * 1, 1, start.x[0])),
    start,
  ]


@twins.Case(compiles=False)
def Clusters():
  found = []
  for options in (
    dict(gpus=4, split_size=2),
    dict(mode='sync', job='trainer_client', tpus=8, num_tpu_hosts=2, add_summary=True),
    dict(mode='sync', job='decoder', gpus=2, do_eval=True),
  ):
    with cluster_factory.ForTestingWorker(**options):
      c = base_layer.BaseLayer.Params().Set(name='layer').Instantiate().cluster
      names = 'job mode num_splits_per_client num_devices_per_split num_tpu_hosts add_summary'
      found += [getattr(c, name) for name in names.split()]
      found += [c.total_worker_devices, bool(c.do_eval), c.WorkerDeviceInModelSplit(3)]
  p = cluster_factory.Cluster.Params().Set(mode='sync', job='trainer_client')
  p.worker.Set(name='/job:w', replicas=2, gpus_per_replica=4, devices_per_split=2)
  p.ps.Set(name='/job:ps', replicas=2)
  p.input.replicas = 1
  with cluster_factory.Cluster(p), cluster_factory.SetModelSplit(3) as c, tf.Graph().as_default():
    with tf.device(c.GetPlacer()):
      placed = [tf.get_variable(f'v{size}', [size]) for size in (9, 2, 3, 8, 1)]
      found += [x.device for x in (*placed, tf.constant(1))]
    return [*found, c.WorkerDeviceInModelSplit(1), c.input_device, c.num_splits_per_client]


@twins.Case(compiles=False)
def Texts():
  inner = Fields(rate=0.5, name='x')
  one = Fields(a=1, sizes=[1, 2, 3], inner=inner, pairs=[(1.0, inner.Copy())], d={'k': 'v'}, own=1)
  other = one.Copy().Delete('own').Set(a=2, sizes=[1, 5], d={'j': 1, 'k': 'w'})
  other.Set(**{'inner.name': 'y'}).pairs[-1][1].rate = 2
  records = Fields(feature=tf.io.FixedLenFeature([2], tf.int64), d={'a': 'x"\'\ny'})
  seen = []
  records.Visit(lambda path, _: seen.append(path))
  return one.TextDiff(other), other.TextDiff(one), one.TextDiff(one), records.ToText(), seen


@twins.Case(compiles=False)
def Metrics():
  unique, classes = metrics.UniqueAverageMetric(), metrics.MultiClassAUCMetric(3)
  for key, value, weight in (('a', 1.0, 2.0), ('b', 4.0, 1.0), ('a', 1.0 + 1e-9, 2.0)):
    unique.Update(key, value, weight)
  labels, probs = [[0, 1, 0, 1], [1, 0, 0, 0], [0] * 4], twins.Values('p', 3, 4).tolist()
  classes.Update(labels, probs, [1.0, 2.0, 3.0, 1.0])
  return {x.tag: x.simple_value for x in unique.Summary('m').value}, classes.value
