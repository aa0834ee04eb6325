"""Each built-in kind of model compiles for a TPU, without its data.

Compiling takes minutes at full size, so these are small. `ciklo preflight --all` takes them whole.
"""

import importlib.util
import json

import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo.executors import driver
from ciklo.executors.session import sessions
from ciklo.executors.session.devices import tpu
from ciklo.executors.session.devices import tpu_compiler
from ciklo.tools import preflight
from tests.support import runs
from tests.support import samples
from tests.support import texts
from tests.support import toys

_HAS_LIBTPU = bool(importlib.util.find_spec('libtpu'))
_LM = f'{texts.TINY_LM}; input.tokenizer.vocab_size : 16'
SMALL = {
  'image.fashion_mnist.ResNet': 'input.batch_size : 8; task.encoder.channels : [8]',
  'image.fashion_distilled.Student': 'input.batch_size : 8',
  'image.fashion_small.Quantised': 'input.batch_size : 8',
  'image.fashion_small.Pruned': 'input.batch_size : 8',
  'nas.digits.Search': (
    'input.batch_size : 8; task.encoder.channels : [8]; task.encoder.strides : [1]; '
    'task.encoder.edges_per_stage : 1'
  ),
  'nas.fashion_mnist.BudgetSearch': 'input.batch_size : 8; task.encoder.chain_lengths : [1, 1, 1]',
  'mt.text.Transformer': f'{texts.TINY_MT}; input.batch_size : 2',
  'mt.multi30k.BothWays': f'{texts.TINY_MT}; input.batch_size : 2',
  'retrieval.text.DualEncoder': texts.TINY_DUAL,
  'lm.ptb.Lstm': f'{_LM}; task.search.top_p : 0.9',
  'lm.shakespeare.Transformer': _LM,
  'lm.shakespeare.Moe': f'{_LM}; task.body.stacked : True',
  'lm.shakespeare.XLNet': _LM,
  'lm.llama.SmolLm2': 'task.body.num_layers : 2; input.sequence_length : 32',
  'lm.llama.Dpo': 'task.body.num_layers : 2; input.sequence_length : 32',
  'summarization.compression.PointerGenerator': (
    samples.TINY_SUMMARIZERS['PointerGenerator'] + '; task.risk_weight : 0.5'
  ),
  'summarization.compression.DraftRefine': samples.TINY_SUMMARIZERS['DraftRefine'],
  'summarization.compression.DraftEdit': samples.TINY_SUMMARIZERS['DraftEdit'],
  'ocr.archiscribe.Attention': samples.TINY_OCR,
  'mesh.views.Pixel2MeshMultiView': samples.TINY_MESH,
  **{f'asr.an4.{name}': samples.TINY_ASR for name in ('Ctc', 'Las', 'Transducer')},
  'asr.whisper.Tiny': 'task.encoder.num_layers : 1; task.decoder.num_layers : 1',
}
# These differ from one above, or from the default that `.ci/run` compiles, in little but size.
ALIKE = {
  'image.digits.ConvNet',
  'image.digits.Mlp',
  'image.fashion_distilled.Alone',
  'image.mnist.LeNet5',
  'image.fashion_mlp.Mlp',
  'image.fashion_small.ConvNet',
  'mt.quantised.Multi30k',
  'nas.fashion_mnist.Search',
  'mt.multi30k.Transformer',
  'mt.multi30k.Backwards',
  'lm.distilled.FromSmolLm2',
  'retrieval.multi30k.DualEncoder',
  'lm.gpt2.DistilGpt2',
  'lm.llama.Chat',
  'lm.llama.ChatLora',
  'lm.shakespeare.Dense',
  *(f'lm.synthetic.{name}' for name in ('Dense500M', 'Dense8B', 'Dense175B', 'Moe64B')),
  'lm.shakespeare.TransformerXL',
  'lm.shakespeare.XLNetClassifier',
  'summarization.compression.Transformer',
  'summarization.compression.SubwordTransformer',
  'ocr.digits.Attention',
  'mesh.views.Pixel2Mesh',
}


def test_every_experiment_is_accounted_for():
  built_in = model_registry.GetAllRegisteredClasses().items()
  assert {key for key, cls in built_in if cls.__module__.startswith('ciklo.')} == {*SMALL, *ALIKE}


@pytest.mark.skipif(not _HAS_LIBTPU, reason='needs the extra `preflight`')
@pytest.mark.parametrize('key', runs.Slow(SMALL, ['mt.text.Transformer']))
def test_it_fits(cli, key):
  flags = f'--model={key}', f'--model_params_override={SMALL[key]}', '--json'
  assert json.loads(cli.Tool('preflight', *flags).splitlines()[0])['fits']


def Lowered(experiment):
  """Returns each call's StableHLO for four cores. This part of preflight needs no libtpu."""
  cores = np.array([[[x, y, 0, 0] for y in range(2) for x in range(2)]])
  device = tpu.Tpu(tpu.Topology(None, [2, 2, 1, 1], cores), 'worker', sessions.Config())
  with driver.Driver(experiment, device) as running:
    return [tpu_compiler.Lower(call.GraphDef()) for call in preflight._Calls(running)]


@pytest.mark.skipif(_HAS_LIBTPU, reason='compiling includes this')
@pytest.mark.parametrize(
  'key', runs.Slow(['image.digits.ConvNet', *SMALL], ['image.digits.ConvNet'])
)
def test_each_of_its_ops_has_a_tpu_form(key):
  modules = Lowered(model_registry.GetExperiment(key, SMALL.get(key, '')))
  assert modules and all('stablehlo.infeed' in module for module in modules)


def test_lowering_refuses_an_op_without_a_tpu_form(monkeypatch):
  def FProp(self, theta, x):
    return x * tf.reshape(tf.numpy_function(lambda: 1.0, [], tf.float32), [])

  monkeypatch.setattr(toys.layers.DropoutLayer, 'FProp', FProp)
  with pytest.raises(tpu_compiler.CompileError) as caught:
    Lowered(toys.Experiment())
  assert 'PyFunc' in caught.value.op_type
