"""The base of a registered experiment."""

import inspect

from ciklo.core.base import errors
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.task import base_model


class DatasetError(errors.UnknownName):
  """An experiment has no data set of that name."""


class _Definition:
  """What both kinds of experiment have."""

  # The pretrained model whose sizes these params carry, so that tools need not download it.
  SIZES_OF = ''

  def Train(self) -> hyperparams.Params:
    """Returns the params of the training input."""
    raise NotImplementedError(f'{type(self).__name__} does not define Train.')

  def Dev(self) -> hyperparams.Params:
    """Returns the params of the input to tune on."""
    raise NotImplementedError(f'{type(self).__name__} does not define Dev.')

  def Test(self) -> hyperparams.Params:
    """Returns the params of the input to report on."""
    raise NotImplementedError(f'{type(self).__name__} does not define Test.')

  def ProgramSchedule(self) -> hyperparams.Params | None:
    """Returns a schedule from `program`. None trains, and evaluates and decodes all other sets."""
    return None

  def GetDatasetParams(self, dataset: str) -> hyperparams.Params:
    """Returns the params of one data set."""
    if hasattr(self, dataset):
      return getattr(self, dataset)()
    if dataset not in (known := self.GetAllDatasetParams()):
      raise DatasetError(f'Dataset {dataset} not found; {type(self).__name__} has {list(known)}.')
    return known[dataset]

  def GetAllDatasetParams(self) -> dict[str, hyperparams.Params]:
    """Returns the data sets by name.

    They are the public methods that take no argument and return an input's params, or for several
    tasks a field of such for each. One that raises NotImplementedError is left out.
    """
    found, chooses = {}, base_layer.Overrides(type(self), _Definition, 'GetDatasetParams')
    for name, _ in inspect.getmembers(type(self), inspect.isfunction):
      if not name[0].isupper() or name in _NOT_DATASETS:
        continue
      method = getattr(self, name)
      try:
        inspect.signature(method).bind()
      except TypeError:
        continue
      try:
        p = method()
        if self._IsDataset(p):
          found[name] = self.GetDatasetParams(name) if chooses else p
      except NotImplementedError:
        continue
    return found

  def _IsDataset(self, p: object) -> bool:
    return _IsInput(p)


class SingleTaskModelParams(_Definition):
  """A task with its data sets. Each method that returns an input's params is a data set."""

  def Task(self) -> hyperparams.Params:
    """Returns the params of a `BaseTask`."""
    raise NotImplementedError(f'{type(self).__name__} does not define Task.')

  def Model(self) -> hyperparams.Params:
    """Returns a `SingleTaskModel` of `Task`. A job takes what a subclass changes in it."""
    return base_model.SingleTaskModel.Params(self.Task())


class MultiTaskModelParams(_Definition):
  """Several tasks. A data set's method returns `Params` with an input for each task that has it."""

  def Model(self) -> hyperparams.Params:
    """Returns the params of a `MultiTaskModel`."""
    raise NotImplementedError(f'{type(self).__name__} does not define Model.')

  def _IsDataset(self, p: object) -> bool:
    return isinstance(p, hyperparams.Params) and any(_IsInput(x) for _, x in p.IterParams())


def _IsInput(p: object) -> bool:
  return isinstance(p, hyperparams.Params) and 'num_samples' in p


_NOT_DATASETS = frozenset(['Task', 'Model', 'ProgramSchedule', 'GetAllDatasetParams'])
