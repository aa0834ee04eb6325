"""Takes training steps by hand, in the same words in Lingvo and in Ciklo."""

from ciklo import model_registry
import ciklo.compat as tf
from ciklo.core import cluster_factory
from ciklo.core import py_utils


def Follow(key, checkpoint, steps):
  """Returns each step's loss and gradients, starting from a checkpoint's weights."""
  with tf.Graph().as_default(), cluster_factory.ForTestingWorker(mode='sync', job='trainer_client'):
    p = model_registry.GetParams(key, 'Train')
    p.task.train.Set(ema_decay=0.0, ema_decay_moving_vars=None)
    if 'train' in p:
      p.train.Set(ema_decay=0.0, ema_decay_moving_vars=None)
    task = p.Instantiate().GetTask()
    task.FPropDefaultTheta()
    weights = {v.name[:-2]: v for v in task.vars.Flatten() if v.trainable}
    gradients = tf.gradients(task.loss, list(weights.values()))
    before = {'loss': task.loss, **dict(zip(weights, map(tf.convert_to_tensor, gradients)))}
    with tf.control_dependencies(before.values()):
      task.BProp()
    with tf.Session() as sess:
      sess.run(tf.global_variables_initializer())
      task.input.Initialize(sess)
      tf.train.Saver({**weights, 'global_step': py_utils.GetOrCreateGlobalStepVar()}).restore(
        sess, checkpoint
      )
      rows = [sess.run([before, task.train_op])[0] for _ in range(steps)]
  return {name: [row[name].tolist() for row in rows] for name in before}
