"""Loads the reference cases, and builds what they describe."""

import enum
import importlib
import json
import pathlib

import pytest
import tensorflow as tf

from ciklo.core import hyperparams


def Load(name):
  return json.loads((pathlib.Path(__file__).parents[1] / 'vectors' / f'{name}.json').read_text())


def Cases(*files):
  cases = [(f'{name}-{x.get("name", x["class"])}', x) for name in files for x in Load(name)]
  return pytest.mark.parametrize('case', [pytest.param(case, id=name) for name, case in cases])


def Params(case):
  module, name = case['class'].split('.')
  p = getattr(importlib.import_module(f'ciklo.core.{module}'), name).Params()
  return p.Set(**{key: Untag(value) for key, value in case['params'].items()})


def Untag(value, map_type=dict):
  if isinstance(value, list):
    return [Untag(item, map_type) for item in value]
  match value:
    case {'class': _, 'params': _}:
      return Params(value)
    case {'$params': fields}:
      p = hyperparams.Params()
      for name, item in fields.items():
        p.Define(name, Untag(item), '')
      return p
    case {'$tuple': items}:
      return tuple(Untag(items, map_type))
    case {'$dict': items}:
      return {key: Untag(item, map_type) for key, item in items.items()}
    case {'$dtype': name}:
      return tf.as_dtype(name)
    case {'$enum': [cls, name, number]}:
      return enum.Enum(cls, {name: number})[name]
    case dict():
      return map_type({key: Untag(item, map_type) for key, item in value.items()})
  return value


def ByName(layer):
  return {variable.name.removesuffix(':0'): variable for variable in layer.vars.Flatten()}


def Layer(case):
  """Returns the case's layer with its weights, after checking the variables' names."""
  layer = Params(case).Set(name='layer').Instantiate()
  assert ByName(layer).keys() == case['weights'].keys()
  for name, variable in ByName(layer).items():
    variable.assign(case['weights'][name])
  return layer
