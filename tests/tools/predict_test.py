import json

import numpy as np
from PIL import Image
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo import predictor
from ciklo.core import errors
from ciklo.core import py_utils
from ciklo.executors import driver
from ciklo.tasks.image import mlp
from ciklo.tools import predict
from tests.support import runs

KEY = 'image.digits.Mlp'


def Inference(self):
  text, rows = (
    tf.compat.v1.placeholder(tf.string, [None]),
    tf.compat.v1.placeholder(tf.int32, [None, None]),
  )
  sums = py_utils.CheckNumerics(1 / tf.cast(tf.reduce_sum(rows, 1), tf.float32), 'no sum')
  image = tf.compat.v1.placeholder(tf.float32, [None, 2, 2, 1])
  return {
    'default': ({'echo': text + '!'}, {'text': text}),
    'rows': ({'inverse': sums}, {'row': rows}),
    'image': ({'pixels': image[..., 0]}, {'image': image}),
  }


@pytest.fixture(scope='module')
def export(tmp_path_factory):
  folder = tmp_path_factory.mktemp('run')
  with driver.Driver(model_registry.GetExperiment(KEY)) as own:
    own.Save(f'{folder}/train')
  with pytest.MonkeyPatch.context() as patch:
    patch.setattr(mlp.MlpClassifier, 'Inference', Inference)
    predictor.Export(str(folder), f'{folder}/out', model=KEY)
  return f'{folder}/out'


def Answers(export, subgraph, path):
  lines = []
  predict.Run(predictor.Predictor(export, subgraph), [str(path)], None, 3, lines.append)
  return list(map(json.loads, lines))


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig', 'utf-16'])
def test_lines_keep_their_order_and_numbers(export, tmp_path, encoding):
  lines = ['a', '', '$\\ 犬', 'b\u2028c', 'd', 'e']
  (path := tmp_path / 'in.txt').write_text('\n'.join(lines), encoding, newline='\r\n')
  wanted = [(i, f'{line}!') for i, line in enumerate(lines, 1) if line]
  assert [(x['line'], x['echo']) for x in Answers(export, 'default', path)] == wanted


def test_a_bad_line_loses_no_other(export, tmp_path):
  good = {'[1, 1]': 0.5, '{"row": [4], "id": 7}': 0.25, '[2, 3]': 0.2}
  bad = [
    '{',
    '{"rows": [1]}',
    '[0.5]',
    '["1"]',
    '[[1]]',
    '[1, [2]]',
    'null',
    '[99999999999]',
    '[0, 0]',
  ]
  lines = [line for one in bad for line in (one, *good)]
  (path := tmp_path / 'in.jsonl').write_text('\n'.join(lines))
  found = Answers(export, 'rows', path)
  assert [x.get('inverse') for x in found] == [good.get(line) for line in lines]
  assert [x['line'] for x in found] == list(range(1, 37)) and 'no sum' in found[32]['error']


def test_images_are_scaled_and_a_bad_one_is_named(export, tmp_path):
  Image.fromarray(np.uint8(np.kron([[0, 255], [51, 0]], np.ones([3, 5])))).save(tmp_path / 'b.png')
  (tmp_path / 'a.jpg').write_text('no')
  bad, good = Answers(export, 'image', tmp_path)
  assert 'a.jpg is no PNG' in bad['error'] and good['pixels'] == [[0, 1], [0.2, 0]]
  with pytest.raises(errors.UserError, match=r'takes text \(string.*not images'):
    Answers(export, 'default', tmp_path)


def test_the_command_reports_a_bad_line_and_fails_at_the_end(cli, export):
  (cli.folder / 'in.txt').write_bytes(b'a\n\xff\nb\n')
  output = cli.Tool('predict', export, '--out=out.jsonl', 'in.txt', status=2)
  runs.AssertOneMessage(output, '1 of 3 examples are bad')
  assert 'in.txt:2: not valid text' in output
  found = map(json.loads, (cli.folder / 'out.jsonl').read_text().splitlines())
  assert [x.get('echo') for x in found] == ['a!', None, 'b!']
