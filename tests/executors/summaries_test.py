"""Summaries from the compiled loop, as TensorBoard's own reader sees them."""

import io

from matplotlib import image
import pytest
import tensorflow as tf

from tests.support import commands
from tests.support import runs
from tests.support import toys


@pytest.fixture(scope='module')
def logdir(tmp_path_factory):
  with commands.Commands(tmp_path_factory.mktemp('summaries')) as cli:
    overrides = 'task.summaries : True; input.shuffle : False; train.summary_interval_steps : 5'
    assert 'Loop of train: xla' in cli.Train(overrides + '; train.max_steps : 20')
    return cli.logdir


def test_a_scalar_is_the_mean_over_its_steps(logdir):
  events = runs.Events(logdir / 'train')
  assert [(x.step, x.value) for x in events.Scalars('step')] == [
    (5, 2),
    (10, 7),
    (15, 12),
    (20, 17),
  ]
  monitored = {'learning_rate/loss', 'grad_norm/all/loss', 'var_norm/all/loss', 'skipped_steps'}
  assert monitored <= set(events.Tags()['scalars'])


def test_a_counter_adds_up_over_all_steps(logdir):
  lengths = (1 - toys.Sequences.Params().Instantiate().LoadArrays().padding).sum(1)
  expected = sum(lengths[i % 50] for i in range(20 * 8))
  assert runs.Events(logdir / 'train').Scalars('tokens')[-1].value == expected


@pytest.mark.parametrize('folder, rows', [('train', 8), ('eval_dev', 4)])
def test_a_histogram_holds_every_value(logdir, folder, rows):
  points = runs.Events(logdir / folder).Histograms('logits')
  assert [point.step for point in points] == [10, 20]
  assert sum(points[0].histogram_value.bucket) == rows * toys.TIME * toys.CLASSES


def test_text_is_escaped_and_strings_rejoin_on_the_host(logdir):
  def Text(tag):
    return tf.make_ndarray(runs.Events(logdir / 'eval_dev').Tensors(tag)[0].tensor_proto).item()

  assert Text('markup') == b'<pre>&lt;script&gt;*x*</pre>'
  assert Text('names') == b'<pre>n0\nn1\nn2\nn3</pre>'


def test_images_and_figures_are_in_the_events_and_are_pngs(logdir):
  events = runs.Events(logdir / 'train')
  assert events.Images('inputs/image/1')[0].height == toys.TIME
  png = events.Images('grid/image')[-1].encoded_image_string
  assert png == (logdir / 'train/figures/grid-00000020.png').read_bytes()
  pixels = image.imread(io.BytesIO(png))[..., :3]
  half = pixels.shape[1] // 2
  assert pixels[:, :half].std() > 0.05 and pixels[:, half:].std() > 0.05
