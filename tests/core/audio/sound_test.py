import os
import pathlib
import re
import sys
import tracemalloc

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest
import soundfile
import tensorflow as tf

from ciklo.core.audio import sound
from ciklo.core.base import errors
from tests.support import speech

TEXT = 'a bad face'
LONG = 4 * TEXT
SUFFIXES = ['.wav', '.flac', '.ogg', '.opus', '.mp3', '.aiff', '.au', '.sph']


def Write(path, text=TEXT, rate=16000, **options):
  return speech.WriteSound(path, speech.Speak(text, rate), rate, **options)


def Edit(path, change):
  pathlib.Path(path).write_bytes(change(pathlib.Path(path).read_bytes()))
  return path


def Error(found, wanted):
  """Returns the size of the difference, as a share of that of the signal."""
  assert found.dtype == np.float32 and found.shape == wanted.shape
  return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize(
  'suffix, subtype, rate, channels, tolerance',
  [
    ('.wav', 'FLOAT', 16000, 3, 0),
    ('.wav', 'DOUBLE', 44100, 1, 1e-4),
    ('.wav', 'PCM_U8', 16000, 1, 0.03),
    ('.wav', 'PCM_16', 8000, 2, 3e-4),
    ('.wav', 'PCM_24', 22050, 6, 1e-4),
    ('.wav', 'PCM_32', 96000, 1, 1e-4),
    ('.wav', 'ULAW', 8000, 1, 0.03),
    ('.flac', 'PCM_24', 48000, 2, 1e-4),
    ('.ogg', None, 44100, 2, 0.05),
    ('.opus', None, 48000, 2, 0.1),
    ('.mp3', None, 32000, 2, 0.05),
    ('.sph', None, 16000, 1, 3e-4),
  ],
)
def test_any_format_equals_a_clean_copy(tmp_path, suffix, subtype, rate, channels, tolerance):
  samples = np.tile(speech.Speak(TEXT, rate)[:, None], channels)
  path = speech.WriteSound(tmp_path / f'a{suffix}', samples, rate, subtype)
  assert Error(sound.Read(path, 16000), speech.Speak(TEXT)) <= tolerance


def test_channels_are_averaged(tmp_path):
  one = speech.Speak(TEXT)
  path = speech.WriteSound(tmp_path / 'a.wav', np.stack([0 * one, one], 1), subtype='FLOAT')
  np.testing.assert_array_equal(sound.Read(path, 16000), one / 2)


def test_tones_above_the_new_rate_do_not_fold_back(tmp_path):
  time = np.arange(48000) / 48000
  path = speech.WriteSound(
    tmp_path / 'a.wav', np.sin(2e4 * np.pi * time) * np.hanning(48000), 48000
  )
  assert np.abs(sound.Read(path, 16000)).max() < 1e-3


@pytest.mark.parametrize('suffix', ['.flac', '.opus', '.mp3'])
def test_samples_do_not_depend_on_the_size_of_blocks(tmp_path, monkeypatch, suffix):
  path = Write(tmp_path / f'a{suffix}', rate=24000)
  whole = sound.Read(path, 16000)
  monkeypatch.setattr(sound, '_BLOCK_VALUES', 1000)
  blocks = list(sound.Blocks(path, 16000))
  assert len(blocks) > 10 and all(map(len, blocks))
  np.testing.assert_array_equal(np.concatenate(blocks), whole)


def test_blocks_hold_a_small_part_of_a_long_file(tmp_path):
  path = speech.WriteSound(tmp_path / 'a.flac', np.zeros(600 * 8000, np.int16), 8000)
  tracemalloc.start()
  count = sum(map(len, sound.Blocks(path, 16000)))
  peak = tracemalloc.get_traced_memory()[1]
  tracemalloc.stop()
  assert count == 600 * 16000 and peak < count


@pytest.mark.parametrize('suffix', ['.wav', '.flac', '.ogg', '.opus', '.mp3'])
def test_a_part_is_a_slice_of_the_whole(tmp_path, suffix):
  path = Write(tmp_path / f'a{suffix}', LONG)
  whole = sound.Read(path, 16000)
  assert Error(sound.Read(path, 16000, 2.25, 0.5), whole[36000:44000]) < 0.01
  assert len(sound.Read(path, 16000, 3.5, 0.55)) == len(sound.Read(path, 16000, 3.5)) == 8000
  for part in (3.5, 1.0), (5.0, None):
    with pytest.raises(errors.UserError, match=r'ends after 4.00 s'):
      sound.Read(path, 16000, *part)


@pytest.mark.parametrize('suffix', SUFFIXES)
def test_a_file_that_is_cut_anywhere_is_named(tmp_path, suffix):
  path = pathlib.Path(Write(tmp_path / f'a{suffix}', LONG))
  data = path.read_bytes()

  @hypothesis.settings(max_examples=20)
  @hypothesis.given(st.integers(0, len(data) - 2))
  @hypothesis.example(len(data) // 2)
  def Check(size):
    hypothesis.assume(not data[size:].startswith(b'OggS'))
    path.write_bytes(data[:size])
    with pytest.raises(errors.UserError, match=f'a{suffix} is .*(cut off|empty)'):
      sound.Read(str(path), 16000)

  Check()


@pytest.mark.parametrize('suffix', ['.ogg', '.opus'])
def test_an_ogg_file_without_its_last_page_is_doubted(tmp_path, caplog, suffix):
  path = Edit(Write(tmp_path / f'a{suffix}', 3 * LONG), lambda x: x[: x.rindex(b'OggS')])
  assert len(sound.Read(path, 16000))
  assert f'{path} may be cut off' in caplog.text


@pytest.mark.parametrize('suffix', ['.ogg', '.mp3'])
def test_joined_files_are_not_read_in_part(tmp_path, suffix):
  other = pathlib.Path(Write(tmp_path / f'b{suffix}', LONG)).read_bytes()
  path = Edit(Write(tmp_path / f'a{suffix}'), lambda x: x + other)
  with pytest.raises(errors.UserError, match='as joined files do'):
    sound.Read(path, 16000)


@pytest.mark.parametrize('size', [0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_wav_file_that_was_written_to_a_pipe_is_whole(tmp_path, size):
  stated = size.to_bytes(4, 'little')
  path = Edit(Write(tmp_path / 'a.wav'), lambda x: x[:4] + stated + x[8:40] + stated + x[44:])
  assert Error(sound.Read(path, 16000), speech.Speak(TEXT)) < 3e-4


def test_a_flac_file_that_does_not_state_its_length_is_whole(tmp_path):
  path = Edit(Write(tmp_path / 'a.flac'), lambda x: x[:22] + bytes(4) + x[26:])
  assert Error(sound.Read(path, 16000), speech.Speak(TEXT)) < 3e-4
  assert sound.Seconds(path) == 1


@pytest.mark.parametrize('tag', [b'', b'ID3\3\0\0\0\0\1\0' + bytes(128)])
def test_an_mp3_file_that_does_not_state_its_length_is_whole(tmp_path, tag):
  noise = np.random.default_rng(0).uniform(-0.5, 0.5, 16000)
  samples = np.concatenate([noise, np.zeros(30 * 16000), noise])
  path = speech.WriteSound(tmp_path / 'a.mp3', samples)
  Edit(path, lambda x: tag + x[x.index(b'\xff\xf3', 2) :])
  assert soundfile.info(path).frames < len(samples) / 2
  before = len(os.listdir('/dev/fd'))
  found = sound.Read(path, 16000)
  assert 0 <= len(found) - len(samples) < 2000 and found[-8000:-4000].std() > 0.1
  np.testing.assert_array_equal(sound.Read(path, 16000, 0.5, 0.25), found[8000:12000])
  assert len(os.listdir('/dev/fd')) == before


def test_overshoot_is_clipped(tmp_path):
  path = speech.WriteSound(tmp_path / 'a.wav', np.array([1.25, -1.5, 0.5]), subtype='FLOAT')
  assert sound.Read(path, 16000).tolist() == [1, -1, 0.5]


@pytest.mark.parametrize(
  'make, message',
  [
    (lambda x: None, 'does not exist'),
    (lambda x: x.mkdir(), 'is a folder'),
    (lambda x: os.mkfifo(x), 'is a pipe'),
    (lambda x: x.write_bytes(b''), 'is empty'),
    (lambda x: x.write_text('<html>Not found</html>'), 'is no WAV'),
    (lambda x: speech.WriteSound(x, np.zeros(0)), 'is empty'),
    (lambda x: speech.WriteSound(x, np.zeros(9), 1), 'the limits are'),
    (lambda x: speech.WriteSound(x, np.array([0, np.nan]), subtype='FLOAT'), 'not finite'),
    (lambda x: speech.WriteSound(x, np.array([0, -np.inf]), subtype='FLOAT'), 'not finite'),
    (lambda x: speech.WriteSound(x, np.array([0, 9e3]), subtype='FLOAT'), 'full scale is 1'),
  ],
)
def test_a_bad_file_is_named(tmp_path, make, message):
  make(path := tmp_path / 'a.wav')
  with pytest.raises(errors.UserError, match=f'{re.escape(str(path))} .*{message}'):
    sound.Read(str(path), 16000)


@pytest.mark.parametrize('name', ['a.mp3', 'no suffix', 'ĉu.WAV', 'a\udce9.wav'])
def test_the_content_tells_the_format(tmp_path, name):
  os.rename(Write(tmp_path / 'a.flac'), tmp_path / name)
  assert Error(sound.Read(str(tmp_path / name), 16000), speech.Speak(TEXT)) < 3e-4


@pytest.mark.parametrize('suffix', ['.wav', '.opus', '.mp3'])
def test_other_file_systems_give_the_same(tmp_path, suffix):
  path = Write(tmp_path / f'a{suffix}')
  tf.io.gfile.copy(path, copy := f'ram://sounds/a{suffix}', overwrite=True)
  np.testing.assert_array_equal(sound.Read(copy, 8000), sound.Read(path, 8000))


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
  path = Write(tmp_path / 'a.wav')
  monkeypatch.setitem(sys.modules, 'soxr', None)
  sound.Libraries.cache_clear()
  with pytest.raises(errors.UserError, match=r'ciklo\[audio\]'):
    sound.Read(path, 16000)
