"""Small data and models that the tests make for summarization, OCR, meshes and speech."""

import csv
import json
import random

import numpy as np
from PIL import Image
import pytest

from ciklo.tasks.mesh import surfaces
from ciklo.tasks.mesh import topology
from tests.support import tones
from tests.support import vectors

[BERT], [GPT2] = vectors.Load('bert'), vectors.Load('gpt2')
_SHORT = 'input.source_max_length : 14; input.target_max_length : 8; input.batch_size : 8'
TINY_SUMMARIZERS = {
  'Transformer': f'{_SHORT}; task.model.model_dim : 16; task.model.hidden_dim : 16; '
  'task.model.num_encoder_layers : 1; task.model.num_decoder_layers : 1; '
  'input.source_max_length : 32; input.target_max_length : 16; input.tokenizer.vocab_size : 60',
  'PointerGenerator': f'{_SHORT}; task.embedding_dim : 16; input.tokenizer.vocab_size : 8; '
  'task.decoder.cell.num_output_nodes : 16; task.decoder.attention.hidden_dim : 16; '
  'task.encoder.fwd.num_output_nodes : 8; task.encoder.bak.num_output_nodes : 8',
  'DraftRefine': f'{_SHORT}; task.decoder.num_layers : 1; task.decoder.num_atten_heads : 1; '
  'task.encoder.vocab_size : 124; task.encoder.model_dim : 6; task.encoder.hidden_dim : 5; '
  'task.encoder.max_positions : 20; input.num_generated : 110',
}
TINY_SUMMARIZERS['DraftEdit'] = (
  f'{TINY_SUMMARIZERS["DraftRefine"]}; task.tagger.fwd.num_output_nodes : 4; '
  'task.tagger.bak.num_output_nodes : 4'
)
TINY_OCR = (
  'input.height : 8; input.max_width : 48; input.max_length : 6; input.batch_size : 8; '
  'task.encoder.channels : [8]; task.encoder.filter_sizes : [3]; task.encoder.output_dim : 16; '
  'task.encoder.width_strides : [2]; task.encoder.height_strides : [2]; '
  'task.encoder.num_line_layers : 1; task.decoder.cell.num_output_nodes : 16; '
  'input.tokenizer.vocab_size : 8; task.decoder.attention.max_move : 5'
)
TINY_MESH = (
  'input.image_size : 16; input.train_views : 8; input.held_out_views : 5; input.batch_size : 3; '
  'input.num_points : 128; task.subdivisions : 0; task.num_stages : 2; '
  'task.decoder.num_layers : 1; task.decoder.hidden_dim : 16; task.encoder.channels : [8, 8]'
)
TINY_ASR = (
  'input.sample_rate : 8000; input.max_seconds : 1.0; input.max_length : 12; '
  'input.batch_size : 3; input.tokenizer.vocab_size : 16; task.encoder.encoder.model_dim : 8; '
  'task.encoder.encoder.hidden_dim : 8; task.encoder.encoder.num_layers : 1'
)


def Quick(steps, rate):
  """Returns the overrides for a short run."""
  return (
    f'; train.max_steps : {steps}; train.learning_rate : {rate}; '
    f'train.lr_schedule.warmup_steps : 5; train.lr_schedule.total_steps : {steps}'
  )


def WriteSummaries(folder, count=300):
  """The summary is what stands between two words, and has words that occur nowhere else."""
  rng, rows = random.Random(0), []
  for _ in range(count):
    rare = [''.join(rng.choices('xyzÑ犬', k=4)) for _ in range(2)]
    kept = ' '.join(rng.sample([*rare, 'red', '$\\'], rng.randint(1, 3)))
    rows.append((f'{"a " * rng.randint(0, 2)}b {kept} cat{" a" * rng.randint(0, 2)}', kept))
  with (folder / 'pairs.csv').open('w', newline='') as file:
    csv.writer(file).writerows([('original', 'compressed'), *rows])
  return rows


def WriteBert(folder):
  """Writes a tiny random BERT, and returns the override that names it."""
  safetensors = pytest.importorskip('safetensors.numpy', reason='needs the extra `hub`')
  (folder / 'config.json').write_text(json.dumps(BERT['config']))
  (folder / 'vocab.txt').write_text('\n'.join(BERT['vocabulary']) + '\n')
  weights = {name: np.float32(x) for name, x in BERT['weights'].items()}
  safetensors.save_file(weights, folder / 'model.safetensors')
  return f"; task.encoder.pretrained : '{folder}'"


def WriteLines(folder, works=10, lines=12):
  """Writes lines of four made-up letters, at twice the model's height."""
  rng, texts = np.random.RandomState(0), {}
  glyphs = {c: np.kron(rng.randint(2, size=[4, 3]), np.full([4, 4], 255)) for c in '$\\犬ſ'}
  for i in range(works * lines):
    stem, text = f'work{i % works}_{i}', ''.join(rng.choice(list(glyphs), rng.randint(1, 5)))
    pixels = np.hstack([np.pad(glyphs[c], [[0, 0], [2, 2]], constant_values=255) for c in text])
    name = f'{stem}.{"png" if i % 3 else "jpg"}'
    Image.fromarray(np.uint8(pixels)).save(folder / name)
    (folder / f'{stem}.txt').write_text(text + '\n')
    texts[name] = text
  return texts


def WriteSpeech(folder):
  """Writes tones at 16 kHz with their texts. One of the dev set lasts over two seconds."""
  soundfile = pytest.importorskip('soundfile', reason='needs the extra `audio`')
  rng = np.random.RandomState(0)
  for split, texts in (('train', ['ab c', 'ba', 'c ab']), ('dev', ['cab', 'a', 'abc/cc ba/ab c'])):
    (folder / split).mkdir()
    for i, text in enumerate(texts):
      clean = tones.Played(text, 16000)
      soundfile.write(folder / f'{split}/{i}.flac', clean + rng.normal(0, 0.01, len(clean)), 16000)
      (folder / f'{split}/{i}.txt').write_text(text.replace('/', ' ') + '\n')


def WriteMeshes(folder):
  pytest.importorskip('trimesh', reason='needs the extra `mesh`')
  sphere = topology.Icosphere(1)
  for i, name in enumerate(['ball', 'egg', '$\\x$ 犬', 'cigar', 'needle']):
    vertices = sphere.vertices * [1 - i / 5, 1, 1 - i / 5]
    (folder / f'{name}.obj').write_text(surfaces.ToObj(vertices, sphere.faces))


def BytePairConfig():
  """Returns a `tokenizer.json` of GPT-2's kind, with a few merges."""
  signs = [chr(b) for b in (*range(33, 127), *range(161, 173), *range(174, 324))]
  merges = ['Ġ c', 'a t', 'Ġc at', 't h', 'th e', 'Ġ Ġ', 'Ã ©', "' s", 'Ċ Ċ', '1 2', 'r e']
  pairs = [merge.split() for merge in merges]
  entries = ['<s>', *signs, *map(''.join, pairs)]
  level = {'type': 'ByteLevel', 'add_prefix_space': False, 'trim_offsets': True}
  flags = dict.fromkeys(['single_word', 'lstrip', 'rstrip', 'normalized'], False)
  return {
    'version': '1.0',
    'added_tokens': [{'id': 0, 'content': '<s>', 'special': True, **flags}],
    'pre_tokenizer': level,
    'decoder': level,
    'model': {'type': 'BPE', 'vocab': {x: i for i, x in enumerate(entries)}, 'merges': pairs},
  }


def WriteGpt2(folder, dtype=np.float32):
  """Writes a tiny random GPT-2 and a text, and returns the overrides for it, without its sizes."""
  safetensors = pytest.importorskip('safetensors.numpy', reason='needs the extra `hub`')
  tokenizers = pytest.importorskip('tokenizers', reason='needs the extra `hub`')
  folder.mkdir(exist_ok=True)
  (folder / 'config.json').write_text(json.dumps(GPT2['config']))
  weights = {name: np.array(x, dtype) for name, x in GPT2['weights'].items()}
  safetensors.save_file(weights, folder / 'model.safetensors')
  ids = {letter: i for i, letter in enumerate('abcdefghijk')}
  tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ids, []))
  tokenizer.decoder = tokenizers.decoders.Fuse()
  tokenizer.save(str(folder / 'tokenizer.json'))
  (folder / 'input.txt').write_text('abcdefg' * 200)
  return f"task.pretrained : '{folder}'; input.sequence_length : 8; task.search.max_length : 12"
