import json

import numpy as np
import pytest
import tensorflow as tf

from benchmarks import search as benchmark
from ciklo import model_registry
from ciklo.core.base import errors
from ciklo.core.state import randomness
from ciklo.executors import driver
from ciklo.tasks.nas import gates
from ciklo.tasks.nas import operations
from tests.support import runs
from tests.support import small

KEY = 'nas.digits.Search'
BUDGETED = 'nas.fashion_mnist.BudgetSearch'
SMALL = 'task.encoder.channels : [8]; task.encoder.strides : [1]; input.batch_size : 32;'


class Noise(operations.Operation):
  def FProp(self, theta, x):
    return 3 * randomness.Normal(x.shape, self.NextSeed())


def Search(overrides='', **candidates):
  experiment = model_registry.GetExperiment(KEY, SMALL + overrides)
  # Noise sorts first, so it would win a tie.
  experiment.task.encoder.candidates = candidates or {
    'a_noise': Noise.Params(),
    'conv': operations.Convolution.Params(),
  }
  return driver.Driver(experiment)


def Logits(running):
  [logits] = [x for name, x in running.Values().items() if name.endswith('gates/logits/var')]
  return logits


@pytest.mark.parametrize('distribution', runs.Slow(['categorical', 'bernoulli'], ['bernoulli']))
def test_the_search_drops_a_planted_useless_operation(distribution):
  with Search(f'task.encoder.gates.distribution : {distribution}') as running:
    running.Train(200)
    written = running.Scorer(driver.program.DecodeProgram, 'Test').Run(200).files
    assert (Logits(running)[:, 0] < -0.5).all()
  assert written == {'architecture.txt': "task.encoder.architecture : [['conv'], ['conv']]\n"}


def test_one_backward_pass_serves_both_and_only_the_weights_are_clipped():
  with Search() as free, Search('train.clip_gradient_norm_to_value : 1e-12') as clipped:
    before = clipped.Values()
    free.Train(1), clipped.Train(1)
    np.testing.assert_array_equal(Logits(free), Logits(clipped))
    assert np.abs(Logits(free)).min() > 0.01
    name = 'nas/softmax/weight_0/var'
    assert np.abs(clipped.Values()[name] - before[name]).max() < 1e-5
    ops = free.trainer.step.function.graph.get_operations()
    assert sum(op.type == 'ReluGrad' for op in ops) == 3  # The stem's and two edges'.


def test_the_architecture_loss_pushes_gates_to_0_or_1():
  def Undecided(weight):
    twins = {name: operations.Operation.Params() for name in 'ab'}  # The task prefers neither.
    overrides = 'task.encoder.gates.distribution : bernoulli; task.encoder.gates.binary_loss_weight'
    with Search(f'{overrides} : {weight}', **twins) as running:
      running.Train(120)
      return running.Train(1)['gates/undecided']

  assert Undecided(10.0) < 0.5 * Undecided(0.0)


@pytest.mark.parametrize('distribution', ['categorical', 'bernoulli'])
def test_hard_gates_are_0_or_1_by_their_chances_and_have_the_gradient_of_soft_ones(distribution):
  chances = np.float32([0.2, 0.7, 0.1])
  odds = chances if distribution == 'categorical' else chances / (1 - chances)
  p = gates.Gates.Params().Set(name='g', shape=(4000, 3), distribution=distribution, random_seed=1)

  def Draw(hard):
    layer, logits = p.Copy().Set(hard=hard).Instantiate(), tf.math.log(tf.tile([odds], [4000, 1]))
    with tf.GradientTape() as tape:
      tape.watch(logits)
      drawn = layer.FProp(layer.theta.Transform(lambda _: logits))
      loss = drawn * [1.0, -2.0, 4.0]
    return drawn.numpy(), tape.gradient(loss, logits).numpy()

  (hard, gradient), (_, wanted) = Draw(True), Draw(False)
  assert set(hard.flat) == {0, 1} and np.abs(wanted).mean() > 0.1
  np.testing.assert_allclose(hard.mean(0), chances, atol=0.03)
  np.testing.assert_allclose(gradient, wanted, atol=1e-6)


# On 8x8 with 8 channels: the stem and the softmax, and a 3x3 convolution.
FIXED, CONV = 64 * 9 * 8 + 8 * 10, 64 * 9 * 8 * 8


def Budgeted(budget, overrides=''):
  own = f'task.cost_budget : {budget}; task.encoder.gates.hard : True; {overrides}'
  return Search(own, **{name: operations.Residual()[name] for name in ('conv3', 'identity')})


def test_the_penalty_is_on_the_expected_cost_and_brings_that_to_the_budget():
  budget = FIXED + CONV // 2
  with Budgeted(budget, 'task.cost_weight : 30') as running:
    first = running.Train(1)
    assert first['gates/expected_multiply_adds'] == FIXED + CONV  # Half of each of two edges.
    assert first['aux_loss/cost'] == pytest.approx(30 * np.log((FIXED + CONV) / budget) ** 2, 1e-4)
    running.Train(100)
    assert running.Train(1)['gates/expected_multiply_adds'] == pytest.approx(budget, 0.1)


def test_the_decoder_keeps_to_the_budget_and_gives_up_the_less_likely_operation():
  with Budgeted(FIXED + CONV) as running:
    running.Load({'nas/gates/logits/var': np.float32([[1, 0], [2, 0]])})
    scores = running.Scorer(driver.program.DecodeProgram, 'Test').Run(0)
  assert scores.files['architecture.txt'].endswith(": [['identity'], ['conv3']]\n")
  assert scores.values['multiply_adds'] == FIXED + CONV


@pytest.mark.parametrize(
  'overrides, message',
  [
    ('task.cost_budget : 100', f'cost_budget is 100; it has to be at least {FIXED}'),
    ('task.cost_budget : 0', 'cost_budget is 0'),
    ('task.cost_weight : 2', 'set for cost_weight to act'),
    ('task.cost_budget : 1e6; task.encoder.gates.distribution : bernoulli', "be 'categorical'"),
    ('task.encoder.chain_lengths : [1, 1]', 'chain_lengths is .* 1 whole numbers'),
    ('task.encoder.chain_lengths : [1]; task.encoder.edges_per_stage : 3', 'None for edges_per'),
  ],
)
def test_a_mistake_is_named(overrides, message):
  with pytest.raises(errors.UserError, match=message), Search(overrides) as running:
    running.Train(1)


@pytest.mark.slow
@pytest.mark.parametrize('engine', ['session', 'pjrt'])
def test_a_search_with_a_budget_resumes_exactly_on_two_replicas(tmp_path, engine):
  experiment = small.Maker(BUDGETED, tmp_path)('input.batch_size : 4')
  with driver.Driver(experiment, engine=engine, num_replicas=2) as running:
    assert running.Train(4)['aux_loss/cost'] > 0
    saved, halfway = running.Save(str(tmp_path / 'saved')), Logits(running)
    running.Train(3)
    wanted = running.Values()
    assert (Logits(running) != halfway).all()
  with driver.Driver(experiment, engine=engine, num_replicas=2) as resumed:
    resumed.Restore(saved)
    resumed.Train(3)
    runs.AssertIdentical(resumed.Values(), wanted)


@pytest.mark.slow
def test_the_benchmark_compares_networks_of_equal_cost(tmp_path, capfd):
  flags = [
    f'--model={KEY}',
    '--budgets=5000',
    '--seeds=0',
    '--random=2',
    f'--plot={tmp_path}/a.png',
  ]
  own = SMALL + 'task.encoder.edges_per_stage : 1; train.max_steps : 2'
  benchmark.Main([*flags, f'--model_params_override={own}'])
  *lines, _, _, row = capfd.readouterr().out.splitlines()
  results = [json.loads(line) for line in lines]
  assert [x['kind'] for x in results] == ['found', 'random', 'random', *['uniform'] * 6]
  assert [x['multiply_adds'] for x in results[:3]] == [FIXED] * 3
  assert row.startswith(f'| 5,000 | 4,688 | 4,688 | {100 * results[0]["accuracy"]:.2f} (')
  assert (tmp_path / 'a.png').read_bytes().startswith(b'\x89PNG')


@pytest.mark.slow
def test_the_written_architecture_trains_as_an_ordinary_model(cli):
  assert 'architecture.txt' in cli.Train(SMALL + 'train.max_steps : 20', model=KEY)
  assert (cli.logdir / 'decoder_test/figures/gates-00000020.png').exists()
  flag, found = (
    '--model_params_file_override=run/decoder_test/architecture.txt',
    cli.folder / 'found',
  )
  cli.Train(SMALL + 'train.max_steps : 20', flag, model=KEY, logdir=found)
  names = runs.Checkpoint(found).keys()
  assert names < runs.Checkpoint(cli.logdir).keys() and not any('gates' in x for x in names)
