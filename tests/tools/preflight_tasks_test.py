"""Each built-in kind of model compiles for a TPU, without its data.

Compiling takes minutes at full size, so these are small. `ciklo preflight --all` takes them whole.
"""

import importlib.util
import json

import pytest

from ciklo import model_registry
from tests.support import samples
from tests.support import texts

_LM = f'{texts.TINY_LM}; input.tokenizer.vocab_size : 16'
SMALL = {
  'image.fashion_mnist.ResNet': 'input.batch_size : 8; task.encoder.channels : [8]',
  'nas.digits.Search': (
    'input.batch_size : 8; task.encoder.channels : [8]; task.encoder.strides : [1]; '
    'task.encoder.edges_per_stage : 1'
  ),
  'mt.text.Transformer': f'{texts.TINY_MT}; input.batch_size : 2',
  'lm.ptb.Lstm': f'{_LM}; task.search.top_p : 0.9',
  'lm.shakespeare.Transformer': _LM,
  'lm.shakespeare.XLNet': _LM,
  'summarization.compression.PointerGenerator': (
    samples.TINY_SUMMARIZERS['PointerGenerator'] + '; task.risk_weight : 0.5'
  ),
  'summarization.compression.DraftRefine': samples.TINY_SUMMARIZERS['DraftRefine'],
  'ocr.archiscribe.Attention': samples.TINY_OCR,
  'mesh.views.Pixel2MeshMultiView': samples.TINY_MESH,
}
# These differ from one above, or from the default that `.ci/run` compiles, in little but size.
ALIKE = {
  'image.digits.ConvNet',
  'image.digits.Mlp',
  'image.mnist.LeNet5',
  'nas.fashion_mnist.Search',
  'mt.multi30k.Transformer',
  'lm.gpt2.DistilGpt2',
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


@pytest.mark.skipif(not importlib.util.find_spec('libtpu'), reason='needs the extra `preflight`')
@pytest.mark.parametrize('key', SMALL)
def test_it_fits(cli, key):
  flags = f'--model={key}', f'--model_params_override={SMALL[key]}', '--json'
  assert json.loads(cli.Tool('preflight', *flags).splitlines()[0])['fits']
