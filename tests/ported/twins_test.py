"""The cases of `twins/` give what they gave in Lingvo, with and without XLA."""

import importlib
import pathlib

import pytest

from ciklo.core.state import as_eager
from tests.support import twins

MODULES = sorted(x.stem for x in pathlib.Path(__file__).with_name('twins').glob('*.py'))
for _name in MODULES:
  importlib.import_module(f'tests.ported.twins.{_name}')


def Cases(wanted=lambda case: True):
  found = [
    pytest.param(module, name, marks=[pytest.mark.slow] * case.slow)
    for module in MODULES
    for name, case in twins.CASES[module].items()
    if wanted(case)
  ]
  return pytest.mark.parametrize('module, name', found)


def Compare(module, name, compiled):
  case = twins.CASES[module][name]
  with as_eager.Scope():
    twins.AssertSame(twins.Run(case, compiled), twins.Stored(module)[name], case.tolerance)


@Cases()
def test_a_case_gives_what_lingvo_gave(module, name):
  Compare(module, name, compiled=False)


@pytest.mark.slow
@Cases(lambda case: case.compiles)
def test_xla_gives_the_same(module, name):
  Compare(module, name, compiled=True)
