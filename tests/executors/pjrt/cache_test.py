"""Programs are lowered and compiled once, and never taken from an entry that does not fit."""

import os

import hypothesis
from hypothesis import strategies as st
import pytest
import tensorflow as tf

from ciklo.executors.base import cache
from ciklo.executors.pjrt import lowering
from tests.support import runs
from tests.support import toys


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
  monkeypatch.setenv(cache.FOLDER, str(tmp_path / 'cache'))
  return tmp_path / 'cache'


def Entries(folder):
  """An entry that is written anew is a new file."""
  return {path.name: path.stat().st_ino for path in folder.iterdir()}


def test_a_restart_and_a_side_job_compile_nothing(cli, folder):
  env, pjrt = {cache.FOLDER: str(folder)}, '--engine=pjrt'
  cli.Train('train.max_steps : 10', pjrt, env=env)
  first = Entries(folder)
  assert len(first) == 2 * 3  # The lowered and the compiled form of train, eval and decode.
  logging = {'JAX_DEBUG_LOG_MODULES': 'jax._src.compiler'}
  output = cli.Train('train.max_steps : 20', pjrt, env=env | logging)
  assert output.count("cache hit for 'jit_ciklo_call'") >= 3 and 'CACHE MISS' not in output
  cli.Train('', pjrt, '--job=evaler_once_dev,decoder_once_dev', env=env)
  assert Entries(folder) == first


@pytest.mark.skipif(not tf.__version__.startswith('2.22.'), reason='other versions keep nothing')
def test_a_session_takes_its_loop_from_the_cache_and_gets_the_same_bits(cli, folder):
  (temporary := cli.folder / 'temporary files').mkdir()

  def Trained(name, place, more=''):
    env, logdir = {cache.FOLDER: str(place), 'TMPDIR': str(temporary)}, cli.folder / name
    cli.Train(f'train.max_steps : 10{more}', '--job=trainer', env=env, logdir=logdir)
    return runs.Checkpoint(logdir)

  wanted = Trained('without', '')
  runs.AssertIdentical(Trained('cold', folder), wanted)
  [(name, _)] = first = list(Entries(folder).items())
  os.utime(folder / name, (0, 0))
  runs.AssertIdentical(Trained('warm', folder), wanted)
  assert list(Entries(folder).items()) == first and (folder / name).stat().st_mtime
  Trained('other', folder, '; train.learning_rate : 0.5')
  assert len(Entries(folder)) == 2 and not list(temporary.glob('ciklo-programs-*'))


def test_a_changed_step_is_never_taken_from_the_cache(monkeypatch):
  toys.Trained(3, engine='pjrt')
  with monkeypatch.context() as patch:
    patch.setattr(lowering.Function, '_Build', lambda *_: pytest.fail('it is traced again'))
    toys.Trained(3, engine='pjrt')
  runs.AssertClose(*(toys.Trained(3, 'task.loss_factor : -1.0', engine=x) for x in (None, 'pjrt')))
  monkeypatch.setattr(toys.layers.DropoutLayer, 'FProp', lambda self, theta, x: tf.exp(x))
  runs.AssertClose(*(toys.Trained(3, engine=x) for x in (None, 'pjrt')))


def test_damaged_entries_are_made_anew(folder, caplog):
  wanted = toys.Trained(3, engine='pjrt')
  compiled, lowered = sorted(
    folder.iterdir(), key=lambda x: not cache.Read(x.stem).startswith(b'jit')
  )
  for path, other in ((compiled, lowered), (lowered, compiled)):
    path.write_bytes(other.read_bytes())  # Whole, but another's.
    runs.AssertIdentical(toys.Trained(3, engine='pjrt'), wanted)
    assert f'{path} is damaged' in caplog.text and cache.Read(path.stem)


@hypothesis.given(st.binary(max_size=50), st.integers(0, 200), st.integers(0, 255))
def test_an_entry_is_whole_or_absent(folder, content, place, flip):
  cache.Write(key := cache.Key('some'), content)
  assert cache.Read(key) == content
  stored = bytearray((path := folder / f'{key}.program').read_bytes())
  place %= len(stored)
  stored[place] ^= flip
  path.write_bytes(stored if flip else stored[:place])
  assert cache.Read(key) is None


def test_the_entries_used_longest_ago_go_and_other_files_stay(folder, monkeypatch):
  monkeypatch.setattr(cache, 'MAX_BYTES', 2500)
  a, b, c = map(cache.Key, 'abc')
  for age, key in enumerate([a, b]):
    cache.Write(key, os.urandom(1000))
    os.utime(folder / f'{key}.program', (age, age))
  (folder / 'notes.txt').write_bytes(bytes(9000))
  assert cache.Read(a)
  cache.Write(c, os.urandom(1000))
  assert set(Entries(folder)) == {f'{a}.program', f'{c}.program', 'notes.txt'}


def test_a_folder_that_cannot_be_written_gives_one_warning(folder, caplog):
  folder.touch()
  for key in 'ab':
    cache.Write(cache.Key(key), b'')
  assert caplog.text.count('each start compiles') == 1
