"""Every registered experiment at a small size, with data that is made up."""

import pytest

from ciklo import model_registry
from tests.support import chats
from tests.support import images
from tests.support import llamas
from tests.support import samples
from tests.support import speech
from tests.support import texts
from tests.support import whispers

_LM = f'{texts.TINY_LM}; task.search.max_length : 12; input.prompt_length : 3'
_LARGE = (
  f'{_LM}; task.body.num_layers : 2; task.body.num_heads : 2; task.body.hidden_dim : 8; '
  'input.tokenizer.vocab_size : 24; train.mesh : None; task.fprop_dtype : float32'
)
_NARROW = 'task.encoder.channels : [4, 8]; task.encoder.hidden_dim : 16'
# With 8 bits, a sum that two engines round apart may land a whole level apart.
_ROUNDING = 'train.quantize.bits : 16; train.quantize.start_step : 2'
_PRUNING = "train.pruning_hparams_dict : {'pruning_frequency': 4, 'sparsity_function_end_step': 8}"
_SEARCH = (
  'task.encoder.channels : [8]; task.encoder.strides : [1]; task.encoder.edges_per_stage : 1'
)


def _Images(overrides):
  return lambda folder: folder.rmdir() or (images.WriteFolder(folder) and overrides)


def _Parallel(folder):
  for seed, split in enumerate(['train', 'dev', 'test']):
    texts.WriteParallel(folder, split, texts.Pairs(9 if seed else 60, seed))
  return texts.TINY_MT


def _Multi30k(folder):
  overrides = _Parallel(folder)
  for split, name in {'train': 'train', 'dev': 'val', 'test': 'test_2016_flickr'}.items():
    for side, language in (('src', 'en'), ('tgt', 'de')):
      (folder / f'{split}.{side}').rename(folder / f'{name}.{language}')
  return overrides


def _Verse(overrides):
  return lambda folder: (folder / 'input.txt').write_text(texts.Verse()) and overrides


def _Words(folder):
  for split in ('train', 'valid', 'test'):
    (folder / f'ptb.{split}.txt').write_text(texts.Verse(60))
  return f'{_LM}; input.tokenizer.vocab_size : 9; task.search.top_p : 0.9'


def _Labelled(folder):
  rows = ''.join(f'{x},{len(x) % 2}\n' for x, _ in texts.Pairs(21))
  for split in ('train', 'dev'):
    (folder / f'{split}.csv').write_text('text,label\n' + rows)
  return texts.TINY_LM


def _Gpt2(folder):
  own = f'{samples.WriteGpt2(folder)}; input.prompt_length : 3; '
  smaller = 'task.body.model_dim : 12; task.body.hidden_dim : 1; task.body.num_layers : 1'
  task = model_registry.GetExperiment('lm.gpt2.DistilGpt2', own + smaller).Task('Dev').Instantiate()
  with pytest.raises(Exception, match='needs the overrides') as caught:
    task.PretrainedValues()
  return own + str(caught.value).split("'")[1]


def _Llama(write):
  return lambda folder: write(folder) or llamas.Write(folder)


def _Taught(folder):
  own = llamas.Write(folder).replace('task.pretrained', 'task.teacher.pretrained')
  both = f'{_LM}; {own}'.replace('task.body', 'task.student.body')
  return _Verse(both.replace('task.search', 'task.student.search'))(folder)


def _Speech(folder):
  speech.WriteCorpus(folder, rate=8000)
  # Far from a pure tone, a spectrum without noise holds nothing but rounding.
  return f'{samples.TINY_ASR}; input.num_buckets : 2; task.encoder.frontend.noise_scale : 30'


def _Summaries(name, more=''):
  def Write(folder):
    samples.WriteSummaries(folder, 100)
    bert = samples.WriteBert(folder) if name.startswith('Draft') else ''
    return samples.TINY_SUMMARIZERS[name] + bert + more

  return Write


# A text is overrides. A function also writes the data into a folder.
SMALL = {
  'image.digits.Mlp': '',
  'image.digits.ConvNet': 'task.encoder.channels : [4, 8]; task.encoder.hidden_dim : 16',
  'image.mnist.LeNet5': _Images(''),
  'image.fashion_mnist.ResNet': _Images('task.encoder.channels : [8]'),
  'image.fashion_distilled.Alone': _Images(''),
  'image.fashion_distilled.Student': _Images('task.train_teacher : True'),
  'image.fashion_mlp.Mlp': _Images(''),
  'image.fashion_small.ConvNet': _Images(_NARROW),
  'image.fashion_small.Quantised': _Images(f'{_NARROW}; {_ROUNDING}'),
  'image.fashion_small.Pruned': _Images(f'{_NARROW}; {_PRUNING}'),
  'nas.digits.Search': _SEARCH,
  'nas.fashion_mnist.Search': _Images(_SEARCH),
  'nas.fashion_mnist.BudgetSearch': _Images(
    'task.encoder.channels : [4, 8]; task.encoder.strides : [2, 2]; task.cost_budget : 30000; '
    'task.encoder.chain_lengths : [1, 1]; task.gate_learner.lr_schedule.boundaries : [2]'
  ),
  'mt.text.Transformer': _Parallel,
  **{f'mt.multi30k.{name}': _Multi30k for name in ('Transformer', 'Backwards', 'BothWays')},
  'mt.quantised.Multi30k': lambda folder: f'{_Multi30k(folder)}; {_ROUNDING}',
  'retrieval.text.DualEncoder': lambda folder: _Parallel(folder) and texts.TINY_DUAL,
  'retrieval.multi30k.DualEncoder': lambda folder: (
    _Multi30k(folder) and f'{texts.TINY_DUAL}; task.encoder.num_layers : 0'
  ),
  'lm.ptb.Lstm': _Words,
  'lm.distilled.FromSmolLm2': _Taught,
  'lm.gpt2.DistilGpt2': _Gpt2,
  'lm.llama.SmolLm2': lambda folder: _Verse(llamas.Write(folder))(folder),
  **{f'lm.llama.{name}': _Llama(chats.WriteSplits) for name in ('Chat', 'ChatLora')},
  'lm.llama.Dpo': _Llama(lambda folder: chats.WriteSplits(folder, chats.Preferences)),
  'lm.shakespeare.Transformer': _Verse(f'{_LM}; input.tokenizer.vocab_size : 24'),
  'lm.shakespeare.Dense': _Verse(f'{_LM}; input.tokenizer.vocab_size : 24'),
  'lm.shakespeare.Moe': _Verse(f'{_LM}; input.tokenizer.vocab_size : 24'),
  **{f'lm.synthetic.{name}': _LARGE for name in ('Dense500M', 'Dense8B', 'Dense175B', 'Moe64B')},
  'lm.shakespeare.TransformerXL': _Verse(f'{_LM}; input.tokenizer.vocab_size : 24'),
  'lm.shakespeare.XLNet': _Verse(texts.TINY_LM),
  'lm.shakespeare.XLNetClassifier': _Labelled,
  'summarization.compression.Transformer': _Summaries('Transformer'),
  'summarization.compression.SubwordTransformer': _Summaries('Transformer'),
  'summarization.compression.PointerGenerator': _Summaries(
    'PointerGenerator', '; task.risk_weight : 0.5'
  ),
  'summarization.compression.DraftRefine': _Summaries('DraftRefine'),
  'summarization.compression.DraftEdit': _Summaries('DraftEdit'),
  'ocr.digits.Attention': 'task.encoder.num_line_layers : 1',
  'ocr.archiscribe.Attention': lambda folder: (
    samples.WriteLines(folder, 10, 3) and samples.TINY_OCR
  ),
  'asr.whisper.Tiny': lambda folder: f'{whispers.Write(folder)}; task.search.max_new_tokens : 6',
  **{f'asr.an4.{name}': _Speech for name in ('Ctc', 'Las', 'Transducer')},
  'mesh.views.Pixel2Mesh': lambda folder: samples.WriteMeshes(folder) or samples.TINY_MESH,
  'mesh.views.Pixel2MeshMultiView': lambda folder: samples.WriteMeshes(folder) or samples.TINY_MESH,
}


def Maker(key, folder):
  """Writes the data, and returns a function from further overrides to the experiment."""
  own = SMALL[key]
  own, data = (own(folder), str(folder)) if callable(own) else (own, '')
  return lambda overrides: model_registry.GetExperiment(key, f'{own}\n{overrides}', '', data)
