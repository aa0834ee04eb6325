"""Workloads whose size an override can change."""

from benchmarks import workloads
from ciklo import model_registry
from ciklo.core import batch_major_attention
from ciklo.core import program


@model_registry.RegisterSingleTaskModel
class Evaluated(workloads.Mlp):
  """Has a `Dev` of any size that takes no memory itself."""

  def Dev(self):
    return self.Train().Set(batch_size=256)

  def ProgramSchedule(self):
    return program.SimpleProgramScheduleForTask('Train', 1000, ['Dev'], -1, 0)


class DeepTask(workloads.TransformerTask):
  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('num_layers', 4, 'Depth of the stack.')
    return p

  def CreateChild(self, name, params, **options):
    if params.cls is batch_major_attention.StackedTransformerLayers:
      params.num_layers = self.params.num_layers
    super().CreateChild(name, params, **options)


@model_registry.RegisterSingleTaskModel
class Deep(workloads.Transformer):
  """Has `task.num_layers`."""

  TASK = DeepTask


class ChunkedTask(workloads.LstmTask):
  def CreateChild(self, name, params, **options):
    if name == 'softmax':
      params.chunk_size = 500
    super().CreateChild(name, params, **options)


@model_registry.RegisterSingleTaskModel
class Chunked(workloads.Lstm):
  """Never holds all its logits."""

  TASK = ChunkedTask
