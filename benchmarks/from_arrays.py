"""The workloads, fed from the arrays that the peers train on."""

from benchmarks import workloads
from benchmarks.peers import common
from ciklo import model_registry
from ciklo.core import base_input_generator
from ciklo.core.nested_map import NestedMap


class Arrays(base_input_generator.ArrayInputGenerator):
  """Its name is that of a workload."""

  def LoadArrays(self):
    x, y = common.Arrays(self.params.name)
    return NestedMap(x=x, y=y)


class FromArrays:
  def Train(self):
    return Arrays.Params().Set(name=type(self).__name__, batch_size=self.INPUT['batch_size'])


@model_registry.RegisterSingleTaskModel
class Mlp(FromArrays, workloads.Mlp):
  pass


@model_registry.RegisterSingleTaskModel
class Conv(FromArrays, workloads.Conv):
  pass


@model_registry.RegisterSingleTaskModel
class Lstm(FromArrays, workloads.Lstm):
  pass


@model_registry.RegisterSingleTaskModel
class Transformer(FromArrays, workloads.Transformer):
  pass


@model_registry.RegisterSingleTaskModel
class Long(FromArrays, workloads.Long):
  pass
