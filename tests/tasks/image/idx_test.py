import gzip

import hypothesis
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
import numpy as np
import pytest

from ciklo.core import errors
from ciklo.tasks.image import idx
from ciklo.tasks.image import inputs
from tests.support import images
from tests.support import runs

ARRAYS = arrays.arrays(np.uint8, arrays.array_shapes(min_dims=1, max_dims=3, max_side=4))


@hypothesis.given(array=ARRAYS, pack=st.sampled_from([bytes, gzip.compress]), data=st.data())
def test_a_file_round_trips_and_any_cut_is_refused(tmp_path, array, pack, data):
  path, content = tmp_path / 'file', pack(images.Idx(array))
  path.write_bytes(content)
  np.testing.assert_array_equal(idx.Read(str(path), array.ndim), array)
  path.write_bytes(content[: data.draw(st.integers(0, len(content) - 1))])
  with pytest.raises(errors.UserError, match='file is truncated'):
    idx.Read(str(path), array.ndim)


def test_a_huge_declared_size_is_refused(tmp_path):
  (tmp_path / 'file').write_bytes(b'\0\0\x08\x03' + b'\xff' * 12)
  with pytest.raises(errors.UserError, match='the limit is'):
    idx.Read(str(tmp_path / 'file'), 3)


@pytest.mark.parametrize(
  'labels, message', [([1] * 239, '240 images and .* 239 labels'), ([1] * 239 + [10], '239 is 10')]
)
def test_wrong_labels_are_named(tmp_path, labels, message):
  folder = images.WriteFolder(tmp_path / 'data')
  (folder / 'train-labels-idx1-ubyte').write_bytes(images.Idx(np.uint8(labels)))
  with pytest.raises(errors.UserError, match=message):
    inputs.IdxInput.Params().Set(data_dir=str(folder)).Instantiate().NumExamples()


@pytest.mark.parametrize('damage, message', [('cut', 'truncated'), ('remove', 'has no')])
def test_bad_test_data_stops_the_trainer_before_it_trains(cli, damage, message):
  path = images.WriteFolder(cli.folder / 'data') / 't10k-images-idx3-ubyte.gz'
  path.write_bytes(path.read_bytes()[:999]) if damage == 'cut' else path.unlink()
  output = cli.Train('', '--data_dir=data', model='image.mnist.LeNet5', status=2)
  runs.AssertOneMessage(output, 't10k-images-idx3-ubyte', message)
