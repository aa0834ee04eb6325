import numpy as np
import pytest
import tensorflow as tf

from ciklo.tasks.image import mixing


def Mix(**fields):
  """Mixes images that are black and white in turn, whose targets say which they are."""
  white = np.arange(2000, dtype=np.float32) % 2
  layer = mixing.MixupCutMix.Params().Set(name='mix', random_seed=1, **fields).Instantiate()
  images, targets = layer.FProp(
    layer.theta,
    tf.ones([1, 6, 7, 1]) * white[:, None, None, None],
    tf.one_hot(white.astype(int), 2),
  )
  return images.numpy()[..., 0], targets.numpy()


def test_targets_follow_the_share_of_each_image():
  images, targets = Mix(mixup_prob=0.4, cutmix_prob=0.4)
  np.testing.assert_allclose(targets[:, 1], images.mean((1, 2)), atol=1e-6)
  np.testing.assert_allclose(targets.sum(1), 1, atol=1e-6)


@pytest.mark.parametrize('alpha', [0.2, 2.0])
def test_mixup_fades_evenly_by_a_beta_draw(alpha):
  images, _ = Mix(alpha=alpha, mixup_prob=1.0, cutmix_prob=0.0)
  assert not np.ptp(images, axis=(1, 2)).any()
  assert images[:, 0, 0].var() == pytest.approx(1 / (8 * alpha + 4), rel=0.1)


def test_cutmix_pastes_one_box():
  pasted = Mix(mixup_prob=0.0, cutmix_prob=1.0)[0][::2]
  np.testing.assert_array_equal(pasted, pasted.max(2)[:, :, None] * pasted.max(1)[:, None])
  assert set(np.unique(pasted)) == {0, 1}
