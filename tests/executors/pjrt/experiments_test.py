"""Every registered experiment and ported file: a mesh of pjrt against one device of the session."""

import re

import numpy as np
import pytest

from ciklo import model_registry
from ciklo.executors import driver
from ciklo.executors.pjrt import compiling
from tests.support import runs
from tests.support import small

# Between them: convolutions, batch norm, dropout, a search, and state that stays on a device.
QUICK = ('image.digits.ConvNet', 'lm.shakespeare.TransformerXL')
PORTED = ('speller.Model', 'stripes.Stripes', 'tagger.Model', 'waves.Model')


@pytest.fixture(autouse=True)
def portable(monkeypatch):
  """TensorFlow lowers for a CPU. Another device's compiler knows StableHLO and nothing else."""
  compile_it = compiling.Compile

  def Checked(source, *rest):
    assert not re.findall(
      r'custom_call @(?!ciklo_layout)\w+|dense_resource|\b(?:mhlo|tf)\.\w+"?[ (]+%', source.text
    )
    return compile_it(source, *rest)

  monkeypatch.setattr(compiling, 'Compile', Checked)


def Follow(experiment, **where):
  """Returns the losses of ten steps, the values around them, and each scoring program's results."""
  with driver.Driver(experiment, **where) as running:
    first = running.Values()
    names = [f'{member.prefix}loss' for member in running.trainer.members]
    losses = [next(x[k] for k in names if k in x) for x in map(running.Train, [1] * 10)]
    dataset, records = min(x for x in experiment.datasets if x.startswith(('Dev', 'Test'))), []
    scores = [running.Evaluate(dataset)]
    if experiment.decodes:
      scores.append(running.Decode(dataset, records.append))
    return losses, first, running.Values(), scores, records


def AssertAlike(found, wanted):
  losses, first, last, scores, records = wanted
  np.testing.assert_allclose(found[0], losses, rtol=1e-3)
  runs.AssertIdentical(found[1], first)
  # Adam magnifies the rounding of a gradient near zero, so the weights are compared as a whole.
  floats = [name for name, x in last.items() if x.dtype.kind == 'f' and name.endswith('/var')]
  apart, moved = (
    np.linalg.norm(np.concatenate([np.ravel(other[name] - last[name]) for name in floats]))
    for other in (found[2], first)
  )
  assert apart < 0.02 * moved
  runs.AssertIdentical(
    *({k: x for k, x in y.items() if x.dtype.kind == 'i'} for y in (found[2], last))
  )
  for ours, theirs in zip(found[3], scores, strict=True):
    runs.AssertClose(theirs, ours, 5e-3, ignore=['padding'])  # `pjrt` pads buckets further.
  assert len(found[4]) == len(records)


def test_every_experiment_is_here():
  built_in = model_registry.GetAllRegisteredClasses().items()
  assert {key for key, cls in built_in if cls.__module__.startswith('ciklo.')} == set(small.SMALL)


@pytest.mark.parametrize('key', runs.Slow(small.SMALL, QUICK))
def test_an_experiment(tmp_path, key):
  make = small.Maker(key, tmp_path)
  rest = 'eval.samples_per_summary : 0' if 'digits' not in key else 'eval.samples_per_summary : 21'
  wanted = Follow(make(f'input.batch_size : 4; {rest}'))
  mesh = 'fsdp=2' if '.Draft' in key else 'fsdp=2,model=2'  # It has one head.
  where = {'engine': 'pjrt', 'num_replicas': 2} if key in QUICK else {'mesh': mesh}
  AssertAlike(Follow(make(f'input.batch_size : 2; {rest}'), **where), wanted)


@pytest.mark.parametrize('key', runs.Slow(PORTED))
def test_a_ported_file(key):
  wanted, found = (
    Follow(model_registry.GetExperiment(f'tests.ported.{key}'), engine=engine)
    for engine in ('session', 'pjrt')
  )
  AssertAlike(found, wanted)
