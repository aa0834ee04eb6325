"""Lingvo's buckets, where steps need static shapes."""

import itertools

import numpy as np
import pytest

from ciklo import model_registry
from ciklo.core import cluster_factory
from ciklo.executors import driver
from ciklo.executors.inputs import streams
from tests.ported import speller
from tests.support import runs

KEY = f'{speller.__name__}.Model'


def Source(dataset, replicas, joined=1):
  with cluster_factory.Cluster(dataset == 'Dev', replicas, joined=joined):
    return streams.MakeSource(dataset, model_registry.GetExperiment(KEY).Input(dataset))


def Rows(stacks):
  """Returns each step's real rows, without their padding."""
  steps = []
  for stack in stacks:
    labels, paddings = (
      x.reshape(-1, x.shape[-1]) for x in (stack.arrays.labels, stack.arrays.paddings)
    )
    rows = [tuple(x[padded == 0]) for x, padded in zip(labels, paddings, strict=True)]
    steps.append(rows[: stack.examples[0]])
  return steps


def test_a_pass_on_replicas_has_the_rows_of_one_alone():
  alone = sorted(itertools.chain(*Rows(streams.OnePass(Source('Dev', 1), 1, 10, 1))))
  stacks = list(streams.OnePass(Source('Dev', 3), 3, 10, 1))
  assert len(alone) == 10 and sorted(itertools.chain(*Rows(stacks))) == alone
  assert {stack.arrays.labels.shape[-1] for stack in stacks} <= {3, 6, 12, 24}


def test_training_goes_on_from_any_step_and_devices_get_the_replicas_rows():
  def Steps(source, replicas, position, count):
    return Rows(itertools.islice(streams.Training(source, replicas, position, 0, 1), count))

  whole = Steps(source := Source('Train', 2), 2, 0, 20)
  assert set(map(len, whole)) == {6, 4}
  assert Steps(source, 2, 13 * 6, 7) == whole[13:]
  assert Steps(Source('Train', 2, joined=2), 1, 0, 20) == whole


@pytest.mark.slow
def test_both_engines_train_alike_and_resume_exactly_and_score_as_one_replica():
  def Driver(**how):
    return driver.Driver(model_registry.GetExperiment(KEY), **how)

  with Driver(num_replicas=2) as running:
    running.Train(4)
    earlier = running.Values()
    running.Train(5)
    values, loss = running.Values(), running.Evaluate('Dev')['loss']
    running.Load(earlier)
    running.Train(5)
    runs.AssertIdentical(running.Values(), values)
  with Driver(num_replicas=2, engine='pjrt') as running:
    running.Train(9)
    runs.AssertClose(running.Values(), values, 1e-3)
  with Driver() as running:
    running.Load(values)
    np.testing.assert_allclose(running.Evaluate('Dev')['loss'], loss, 1e-5)
