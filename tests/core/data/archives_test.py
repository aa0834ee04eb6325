import io
import tarfile
import zipfile

import pytest

from ciklo.core import errors
from ciklo.core.data import archives

FILES = {'b/one.OBJ': b'1' * 600, 'b/two.obj': b'2', 'c.txt': b'3', 'b/._one.obj': b'junk'}


def Pack(path):
  if path.suffix == '.zip':
    with zipfile.ZipFile(path, 'w') as archive:
      for name, data in FILES.items():
        archive.writestr(name, data)
    return
  with tarfile.open(path, 'w:gz' if path.suffix == '.gz' else 'w') as tar:
    for name, data in FILES.items():
      info = tarfile.TarInfo(f'./{name}')
      info.size = len(data)
      tar.addfile(info, io.BytesIO(data))


def Read(folder):
  return {x.name: x.data for x in archives.Tree(str(folder), ['.obj']).Read(['.obj'])}


@pytest.mark.parametrize('name', ['x.tar', 'x.tar.gz', 'x.zip'])
def test_packed_and_unpacked_files_read_alike_and_once(tmp_path, name):
  wanted = {key: FILES[key] for key in ('b/one.OBJ', 'b/two.obj')}
  Pack(tmp_path / name)
  assert Read(tmp_path) == Read(tmp_path / name) == wanted
  (tmp_path / 'b').mkdir()
  for key, data in FILES.items():
    (tmp_path / key).write_bytes(data)
  assert Read(tmp_path) == Read(f'{tmp_path}/') == wanted


@pytest.mark.parametrize('name', ['x.tar', 'x.tar.gz', 'x.zip'])
def test_an_archive_that_is_cut_anywhere_is_named(tmp_path, name):
  Pack(path := tmp_path / name)
  whole = path.read_bytes()
  for length in range(0, 4608, 128) if name == 'x.tar' else range(len(whole)):
    path.write_bytes(whole[:length])
    with pytest.raises(errors.UserError, match=f'{name} cannot be read'):
      Read(tmp_path)
