"""Ciklo's classes against the table of Lingvo's (dev/lingvo_api.py)."""

import pytest

from ciklo.core import base_input_generator
from ciklo.core import base_layer
from ciklo.core import base_model_params
from ciklo.core import errors
from ciklo.core import gshard_builder
from ciklo.core import hooks
from ciklo.core import layers
from ciklo.core.config import carried
from ciklo.core.ported import unbuilt
from ciklo.core.task import experiment
from ciklo.tools import inspection
from ciklo.tools.port import advice
from dev import lingvo_tables

# Ciklo's default where it is not Lingvo's. The manual has the one that changes a result.
OWN_DEFAULTS = {
  'eval.samples_per_summary': ['None'],
  'name': ["'loss'", "'model'"],  # Lingvo's have none, and cannot be built without one.
  'dataset_name': ["''"],
  'bias_init.seed': ['None'],  # Of a constant.
  'lsh_b_init.seed': ['None'],
  'dropout_tpl': ['DropoutLayer.Params'],  # The same class as DeterministicDropoutLayer.
  'fflayer_tpl.activation': ["'RELU'"],  # The owning layer replaces it.
  'pos_atten_logits_tpl': ['None'],  # These two are refused.
  'moe_layer_tpl': ['None'],
  # Those of a model, which takes them from its task.
  'cluster': ['None'],
  'build_data': ['None'],
  'train.early_stop': ['EarlyStop.Params'],
  'train.init_from_checkpoint_override': ['None'],
}
CLASSES = {key: cls for key, cls in lingvo_tables.Classes().items() if hasattr(cls, 'Params')}


def test_each_class_has_lingvos_fields_and_defaults():
  assert len(CLASSES) > 300
  found = {(key, *x) for key in CLASSES for x in lingvo_tables.Differences(key).items()}
  assert not {x for x in found if x[2][1] not in OWN_DEFAULTS.get(x[1], [])}
  assert {path for _, path, _ in found} == OWN_DEFAULTS.keys()


def test_each_refused_field_of_a_layer_is_refused_by_name():
  count = 0
  for cls in (x for x in CLASSES.values() if issubclass(x, base_layer.BaseLayer)):
    for path, note, is_set in carried.Find(cls.Params()):
      assert not (note.refused and is_set), (cls, path)
      if note.refused:
        count += 1
        with pytest.raises(errors.UserError, match=f'layer.{path} is'):
          base_layer.BaseLayer.__init__(
            object.__new__(cls), cls.Params().Set(**{'name': 'layer', path: 'other'})
          )
  assert count > 100


def test_a_refused_class_says_what_to_use():
  for cls in (x for x in CLASSES.values() if issubclass(x, unbuilt.Unbuilt)):
    with pytest.raises(errors.UserError, match=rf'does not implement {cls.__name__}\. \S'):
      cls.Params().Set(name='layer').Instantiate()


def test_an_experiment_on_a_refused_class_has_params_and_is_refused_by_that_class():
  class Sharded(base_model_params.SingleTaskModelParams):
    def Train(self):
      return base_input_generator.BaseInputGenerator.Params().Set(batch_size=2)

    def Task(self):
      return gshard_builder.UniTransformer.Params().Set(name='lm', batch_size=2)

  own = experiment.Experiment('own.Sharded', Sharded())
  assert 'task.batch_size : 2' in own.params.ToText()
  with pytest.raises(errors.UserError, match='does not implement UniTransformer'):
    inspection.Describe(own, 'model')


def test_the_written_tables_are_in_step():
  for path, text in lingvo_tables.Contents().items():
    assert path.read_text() == text, f'{path}: run `python -m dev.lingvo_tables`'


def test_advice_is_only_on_what_lingvo_has_and_ciklo_lacks():
  modules = lingvo_tables.Lingvo()['modules']
  for name in ' '.join(advice.NAMES).split():
    module, _, member = name.partition('.')
    assert module in modules and (not member or member in modules[module].split()), name
    assert lingvo_tables.Own(name) is None, name


def test_a_method_that_only_lingvo_would_call_is_refused_unless_the_class_calls_it():
  class Idle(layers.BatchNormLayer):
    def _GetDefaultPaddings(self, inputs):
      return None

  class Used(Idle):
    def FProp(self, theta, inputs):
      return [self._GetDefaultPaddings(x) for x in inputs]

  idle, used = (cls.Params().Set(name='layer', dim=1).Instantiate() for cls in (Idle, Used))
  hooks.Refuse([used])
  with pytest.raises(errors.UserError, match=r'would not call Idle\._GetDefaultPaddings'):
    hooks.Refuse([idle])
