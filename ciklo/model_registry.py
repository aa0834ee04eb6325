"""Registers experiments, and finds them by key."""

import importlib
import importlib.metadata
import logging
import os
import pkgutil
import sys
from typing import Any, TypeVar

from absl import flags

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.config import hyperparams
from ciklo.core.config import literals
from ciklo.core.ported.utils import clusters
from ciklo.core.task import base_model
from ciklo.core.task import base_model_params
from ciklo.core.task import experiment
from ciklo.core.task import multi_experiment

log = logging.getLogger('ciklo')

# A package names the modules that register its experiments in this group of entry points.
ENTRY_POINTS = 'ciklo.experiments'
_BUILT_IN = 'ciklo.params'
_SINGLE, _MULTI = base_model_params.SingleTaskModelParams, base_model_params.MultiTaskModelParams
_Definition = type[base_model_params.SingleTaskModelParams | base_model_params.MultiTaskModelParams]
_T = TypeVar('_T', bound=_Definition)
_REGISTRY: dict[str, _Definition] = {}


class _UnknownModel(errors.UserError, LookupError):
  """A key names no experiment, for which Lingvo raises LookupError."""


def RegisterSingleTaskModel(cls: _T) -> _T:
  """Class decorator: makes an experiment known as `<module>.<class>`, without any `params.`."""
  return _Register(cls, _SINGLE)


def RegisterMultiTaskModel(cls: _T) -> _T:
  """The same for an experiment of several tasks."""
  return _Register(cls, _MULTI)


def _Register(cls: _T, base: type) -> _T:
  if base not in cls.__mro__:
    raise TypeError(f'{cls.__name__} has to derive from {base.__name__} to be registered.')
  key = _Key(cls.__module__, cls.__name__)
  if _REGISTRY.setdefault(key, cls).__module__ != cls.__module__:
    raise ValueError(f'{key} is registered by {_REGISTRY[key].__module__} and {cls.__module__}.')
  _REGISTRY[key] = cls
  return cls


def GetAllRegisteredClasses() -> dict[str, _Definition]:
  """Returns Ciklo's experiments, installed packages' and those of imported modules, by key."""
  package = importlib.import_module(_BUILT_IN)
  for module in pkgutil.walk_packages(package.__path__, _BUILT_IN + '.'):
    importlib.import_module(module.name)
  for entry in importlib.metadata.entry_points(group=ENTRY_POINTS):
    try:
      entry.load()
    except Exception as error:  # One broken package may not hide the experiments of the others.
      log.warning('the experiments of %s cannot be loaded: %r', entry.value, error)
  return dict(sorted(_REGISTRY.items()))


def GetClass(key: str) -> _Definition:
  """Returns an experiment, importing its module from Ciklo, this folder or the Python path.

  `test.<class>` stands for the last of that name that a file `*test.py` has registered.
  """
  module, _, name = key.rpartition('.')
  tested = [x for x in _REGISTRY.values() if x.__name__ == name and _File(x).endswith('test.py')]
  if module == 'test' and tested:
    return tested[-1]
  if key not in _REGISTRY and module:
    ImportModule(module)
  if found := _REGISTRY.get(key) or _REGISTRY.get(_Key(module, name)):
    return found
  if isinstance(cls := getattr(sys.modules.get(module), name, None), type):
    kind = 'Multi' if issubclass(cls, _MULTI) else 'Single'
    raise _UnknownModel(
      f'{key} is not registered; decorate it with @model_registry.Register{kind}TaskModel.'
    )
  known = GetAllRegisteredClasses()
  if key in known:
    return known[key]
  hint = errors.Suggest(key, known) or next(
    (f" Did you mean '{full}'?" for full in known if full.lower().endswith('.' + key.lower())),
    ' A key is <module>.<class>; `ciklo models` lists the built-in ones.',
  )
  raise _UnknownModel(f"unknown model '{key}'.{hint}")


def GetExperiment(
  key: str, overrides: str = '', overrides_file: str = '', data_dir: str = ''
) -> experiment.Experiment:
  """Returns an experiment's params, changed by the file, then `overrides`, then `data_dir`."""
  cls = GetClass(key)
  flags.FLAGS.mark_as_parsed()  # Its file may read flags of its own, which only a trainer parses.
  kind: Any = (
    multi_experiment.MultiTaskExperiment if issubclass(cls, _MULTI) else experiment.Experiment
  )
  result: experiment.Experiment = kind(key, cls())
  result.teacher.find = GetExperiment
  if overrides_file:
    result.Override(files.ReadText(overrides_file, literals.MAX_CHARACTERS), overrides_file)
  result.Override(overrides)
  if data_dir:
    result.SetDataDir(data_dir)
  return result


def GetExperimentOfRun(logdir: str, key: str = '', overrides: str = '') -> experiment.Experiment:
  """Returns the experiment that a log directory was trained with, changed by `overrides`.

  `key` is needed for a directory of Lingvo's, which names none, and whose params are not read.
  """
  stored_key = (files.ReadIfPresent(f'{logdir}/control/model.txt') or '').strip()
  if not (key or stored_key):
    raise errors.UserError(f'{logdir} does not name its experiment; give that with --model.')
  result, path = GetExperiment(key or stored_key), f'{logdir}/control/params.txt'
  if (stored := files.ReadIfPresent(path)) and not experiment.IsOfLingvo(stored):
    result.Restore(stored, path)
  return result.Override(overrides).FollowRun(logdir, trained=True)


def GetParams(class_key: str, dataset_name: str | None) -> hyperparams.Params:
  """Returns the params of the model, on a data set if one is named, for a unit test."""
  own = GetExperiment(class_key).FollowPretrained(required=False)
  p = own.task.Copy() if own.task_names else base_model.SingleTaskModel.Params(own.task.Copy())
  try:
    if dataset_name and own.task_names:
      p.input = hyperparams.Params()
      for name in own.DatasetsOf(dataset_name):
        p.input.Define(own.OwnerOf(name), own.Input(name), "The task's input.")
    elif dataset_name:
      p.input = own.Input(dataset_name)
  except errors.UserError as error:
    raise base_model_params.DatasetError(str(error)) from None
  return p.Set(model=f'{class_key}@{_File(GetClass(class_key))}', cluster=clusters.Cluster.Params())


def GetProgramSchedule(class_key: str) -> hyperparams.Params:
  """Returns the params of the programs that an experiment runs."""
  return GetExperiment(class_key).schedule


def ImportModule(name: str) -> bool:
  """Imports the module that a key starts with, and returns whether there is one."""
  parts = name.split('.')
  if not all(part.isidentifier() for part in parts):
    return False
  if os.getcwd() not in sys.path:
    sys.path.insert(0, os.getcwd())
  with_params = ['.'.join([*parts[:i], 'params', *parts[i:]]) for i in range(1, len(parts))]
  for candidate in (f'{_BUILT_IN}.{name}', name, *with_params):
    try:
      importlib.import_module(candidate)
    except ModuleNotFoundError as error:
      # Anything else that is missing was imported by the user's module, and is theirs to see.
      if not f'{candidate}.'.startswith(f'{error.name}.'):
        raise
    else:
      return True
  return False


def _File(cls: type) -> str:
  return getattr(sys.modules.get(cls.__module__), '__file__', None) or ''


def _Key(module: str, name: str) -> str:
  *packages, last = module.removeprefix(_BUILT_IN + '.').split('.')
  return '.'.join([*(part for part in packages if part != 'params'), last, name])
