"""An encoder whose edges are either searched or given."""

import numpy as np
import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import hyperparams
from ciklo.core.layers import pooling
from ciklo.core.model import base_layer
from ciklo.tasks.image import resnet
from ciklo.tasks.nas import costs
from ciklo.tasks.nas import gates
from ciklo.tasks.nas import operations


class Network(base_layer.BaseLayer):
  """Stages of one convolution and a chain of edges, and then the mean over positions.

  An edge sums its operations: in a search all candidates, each times its gate.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('image_channels', 1, 'Channels of an image.')
    p.Define('channels', [16, 32], 'Width of each stage.')
    p.Define('strides', [1, 2], "Stride of each stage's first convolution.")
    p.Define(
      'pool_between_stages',
      False,
      'Whether later stages stride by max pooling, and start with a 1x1 convolution, not a 3x3.',
    )
    p.Define('edges_per_stage', 2, 'Length of each chain.')
    p.Define('chain_lengths', None, 'In place of that, a list with a length for each stage.')
    p.Define('candidates', operations.Defaults(), 'Params of `Operation`s, by name.')
    p.Define('architecture', None, 'For each edge, the names of its operations. None searches.')
    p.Define('gates', gates.Gates.Params(), 'Template of the gates of a search.')
    p.Define('freeze_bn_stats', False, "Whether training uses and keeps batch norm's statistics.")
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, check = self.params, self.check
    channels = check.Integers('channels') or check.Fail('channels', 'at least one width')
    depths = [check.Integer('image_channels'), *channels]
    pooled, stems, pools = check.Choice('pool_between_stages', [False, True]), [], []
    for i, stride in enumerate(check.Integers('strides', len(channels))):
      size, step = (1, 1) if pooled and i else (3, stride)
      stems.append(resnet.Conv(size, depths[i], channels[i], step, p.freeze_bn_stats))
      if pooled and i:
        window = stride, stride
        pools.append(pooling.PoolingLayer.Params().Set(window_shape=window, window_stride=window))
    self.CreateChildren('stems', stems)
    self.CreateChildren('pools', pools)
    lengths = [check.Integer('edges_per_stage')] * len(channels)
    if p.chain_lengths is not None:
      if p.edges_per_stage != self.Params().edges_per_stage:
        check.Fail('chain_lengths', 'None for edges_per_stage to act')
      lengths = check.Integers('chain_lengths', len(channels))
    # For each edge, its stage and its place in that.
    self._places = [(stage, place) for stage, n in enumerate(lengths) for place in range(n)]
    widths = [channels[stage] for stage, _ in self._places]
    self.output_dim, self.names = channels[-1], sorted(p.candidates)
    if p.architecture is None:
      self.CreateChild('gates', p.gates.Copy().Set(shape=(len(widths), len(self.names))))
    for candidate in p.candidates.values():
      if p.freeze_bn_stats and 'freeze_bn_stats' in candidate:
        candidate.freeze_bn_stats = True
    edges = [
      [p.candidates[name].Copy().Set(name=f'edge{i}_{name}', channels=width) for name in names]
      for i, (width, names) in enumerate(zip(widths, self._Names(len(widths)), strict=True))
    ]
    self.CreateChildren('edges', edges)

  def _Names(self, edges: int) -> list[list[str]]:
    given = self.params.architecture
    if given is None:
      return [self.names] * edges
    if not (
      isinstance(given, (list, tuple))
      and len(given) == edges
      and all(isinstance(names, (list, tuple)) and names for names in given)
      and all(name in self.names for names in given for name in names)
    ):
      self.check.Fail('architecture', f'{edges} lists, each of some of {self.names}')
    return [sorted(set(names)) for names in given]

  def Costs(self, height: int, width: int) -> costs.Costs:
    """Counts for images of that size. A candidate that `architecture` leaves out counts as 0."""
    fixed, table = 0, np.zeros([len(self.edges), len(self.names)], np.int64)
    for i, names in enumerate(self._Names(len(self.edges))):
      stage, place = self._places[i]
      if not place:
        if stage and self.pools:
          _, height, width, _ = self.pools[stage - 1].OutShape([1, height, width, None])
        _, height, width, _ = self.stems[stage].OutShape([1, height, width, None])
        fixed += height * width * costs.AtOnePosition(self.stems[stage])
      for name, op in zip(names, self.edges[i], strict=True):
        table[i, self.names.index(name)] = op.MultiplyAdds(height, width)
    return costs.Costs(fixed, table)

  def FProp(self, theta: NestedMap, images: tf.Tensor) -> tf.Tensor:
    """Maps [batch, height, width, image_channels] to [batch, channels[-1]]."""
    p, x = self.params, images
    drawn = self.gates.FProp(theta.gates) if p.architecture is None else None
    for i, edge in enumerate(self.edges):
      stage, place = self._places[i]
      if not place:
        if stage and self.pools:
          x = self.pools[stage - 1].FProp(theta.pools[stage - 1], x)
        x, _ = self.stems[stage].FProp(theta.stems[stage], x)
      parts = [op.FProp(own, x) for op, own in zip(edge, theta.edges[i], strict=True)]
      if drawn is not None:
        parts = [gate * part for gate, part in zip(tf.unstack(drawn[i]), parts, strict=True)]
      x = sum(parts[1:], parts[0])
    return tf.reduce_mean(x, [1, 2])
