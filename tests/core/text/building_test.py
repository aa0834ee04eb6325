"""A corpus is the same however it was built: on many cores, in several starts, or by two jobs."""

import itertools
import os
import re
import signal
import threading
import time

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest

from ciklo import model_registry
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core import tokenizers
from ciklo.core.base import progress
from ciklo.core.data import workers
from ciklo.core.inputs import sequence_input
from ciklo.core.inputs import text_input
from ciklo.core.text import bulk
from ciklo.core.text import corpus
from ciklo.core.text import corpus_writer
from ciklo.core.text import hub
from ciklo.core.text import lines
from ciklo.executors.base import monitor
from ciklo.executors.jobs import supervisor
from ciklo.executors.storage import opening
from ciklo.tasks.lm import conversations
from ciklo.tasks.lm import inputs
from ciklo.tasks.summarization import inputs as copy_inputs
from ciklo.tools import cli as cli_lib
from tests.support import chats
from tests.support import commands
from tests.support import jobs
from tests.support import runs
from tests.support import texts

WORDS = tokenizers.WordTokenizer.Params().Set(vocab_size=20)


@pytest.fixture
def small(monkeypatch):
  """Has a few lines go through all that a large corpus does."""
  monkeypatch.setattr(text_input, '_GROUP_RECORDS', 10)
  monkeypatch.setattr(inputs, '_PART_SIZE', 1)
  monkeypatch.setattr(lines, '_CHUNK_BYTES', 7)
  monkeypatch.setattr(corpus_writer, '_KEEP_SECONDS', 0)
  monkeypatch.setattr(workers, 'Cores', lambda: 2)


def Hub(folder, **parts):
  return hub.HubTokenizer.Params().Set(**chats.WriteTokenizer(folder / 'model', **parts))


def Open(p, logdir='', do_eval=False):
  with cluster_factory.Cluster(do_eval, logdir=str(logdir)):
    source = p.Instantiate()
  assert source.NumExamples()
  return source


def Content(folder):
  [own] = folder.iterdir()
  return {x.name: x.read_bytes() for x in own.iterdir()}


def Case(name, folder):
  pairs = texts.Pairs(60)
  texts.WriteParallel(folder, 'a', pairs[:25])
  texts.WriteParallel(folder, 'b', pairs[25:])
  chats.WriteRows(folder / 'chat.jsonl', chats.Chats(60))
  chats.WriteRows(folder / 'a.jsonl', [{'text': x * 9} for x, _ in pairs])
  stream, both = inputs.StreamInput.Params(), ['*.src', '*.tgt']
  p = {
    'words': lambda: stream.Set(file_pattern='*.src', tokenizer=WORDS),
    'hub': lambda: stream.Set(file_pattern='a.jsonl', tokenizer=Hub(folder)),
    'held': lambda: stream.Set(
      file_pattern='*.tgt', tokenizer=WORDS, held_out_rows=2, split='train'
    ),
    'pairs': lambda: sequence_input.PairInput.Params().Set(file_pattern=both, tokenizer=WORDS),
    'copy': lambda: copy_inputs.CopyInput.Params().Set(file_pattern=both),
    'chat': lambda: conversations.ChatInput.Params().Set(split='chat', tokenizer=Hub(folder)),
  }[name]()
  return p.Set(data_dir=str(folder), batch_size=1)


class Stop(BaseException):
  pass


def StopAt(patch, count):
  """Ends a build after so many parts were kept, and the next was written. Returns the counter."""
  calls, keep = itertools.count(), corpus_writer.Writer.Keep

  def Keep(writer):
    if next(calls) == count:
      raise Stop
    keep(writer)

  patch.setattr(corpus_writer.Writer, 'Keep', Keep)
  return calls


@pytest.mark.parametrize('name', ['words', 'hub', 'held', 'pairs', 'copy', 'chat'])
def test_workers_and_a_stop_change_no_byte(tmp_path, monkeypatch, small, name):
  monkeypatch.setattr('ciklo.core.text.records._BLOCK_ROWS', 9)
  p = Case(name, tmp_path)
  with monkeypatch.context() as patch:
    patch.setattr(workers, 'Cores', lambda: 1)
    parts = StopAt(patch, None)
    Open(p, tmp_path / 'whole')
  with monkeypatch.context() as patch, pytest.raises(Stop):
    StopAt(patch, 2)
    Open(p, tmp_path / 'run')
  monkeypatch.setattr(workers, '_ALONE_SECONDS', 0)
  rest = StopAt(monkeypatch, None)
  Open(p, tmp_path / 'run')
  assert next(rest) == next(parts) - 2
  assert Content(tmp_path / 'run/corpus') == Content(tmp_path / 'whole/corpus')


def test_kept_work_that_is_damaged_is_done_again(tmp_path, monkeypatch, small, caplog):
  Open(p := Case('pairs', tmp_path), tmp_path / 'whole')
  with monkeypatch.context() as patch, pytest.raises(Stop):
    StopAt(patch, 2)
    Open(p, tmp_path / 'run')
  [path] = tmp_path.glob('run/corpus/*/tokens')
  path.write_bytes(bytes(path.stat().st_size))
  Open(p, tmp_path / 'run')
  assert 'is damaged' in caplog.text
  assert Content(tmp_path / 'run/corpus') == Content(tmp_path / 'whole/corpus')


def test_a_workers_error_names_the_line_and_leaves_nothing(tmp_path, monkeypatch, small):
  monkeypatch.setattr(workers, '_ALONE_SECONDS', 0)
  chats.WriteRows(tmp_path / 'a.jsonl', [{'text': [3]}] * 8 + [{'text': [99]}])
  tokenizer = tokenizers.IdTokenizer.Params().Set(vocab_size=9)
  p = inputs.StreamInput.Params().Set(file_pattern=f'{tmp_path}/a.jsonl', tokenizer=tokenizer)
  with pytest.raises(errors.UserError, match=r'a\.jsonl:9: the id 99'):
    Open(p, tmp_path / 'run')
  assert not list(tmp_path.glob('run/corpus/*/*'))


def test_work_is_shared_among_processes_and_a_lost_one_is_reported(monkeypatch, small):
  monkeypatch.setattr(workers, '_ALONE_SECONDS', 0)
  own = os.getpid()
  found = list(workers.Map(lambda x: (x, os.getpid() == own), range(9)))
  assert found == [(x, x == 0) for x in range(9)]
  with pytest.raises(errors.CikloError, match='was killed'):
    list(workers.Map(lambda x: os.getpid() == own or os._exit(1), range(3)))


@hypothesis.given(
  st.lists(st.lists(st.sampled_from(['', ' ', 'red', 'a b']), max_size=6), min_size=1, max_size=2),
  st.sampled_from(['file', 'paragraph', 'record']),
  st.booleans(),
)
def test_documents_do_not_depend_on_the_blocks(tmp_path, small, contents, unit, keeps):
  contents[-1].append('red')
  for i, own in enumerate(contents):
    (tmp_path / f'{i}.txt').write_text(''.join(line + '\n' for line in own))
  pattern = ','.join(f'{tmp_path}/{i}.txt' for i in range(len(contents)))
  tokenizer = Hub(tmp_path) if keeps else WORDS
  p = inputs.StreamInput.Params().Set(file_pattern=pattern, tokenizer=tokenizer, documents=unit)
  source, documents, expected = Open(p), [], [0]
  for own in contents:
    blocks = [list(x) for full, x in itertools.groupby(own, lambda x: bool(x.strip())) if full]
    documents += {
      'file': [list(itertools.dropwhile(lambda x: not x.strip(), own))] * bool(blocks),
      'paragraph': blocks,
      'record': [[x] for block in blocks for x in block],
    }[unit]
  encode, end = source.prepared_tokenizer.Encode, [source.tokenizer.eos_id]
  for document in documents:
    if keeps:
      ids = [*itertools.chain(*encode([x + '\n' for x in document]))] + end * (unit != 'file')
    else:
      ids = [i for own in encode(document) if own for i in own + end]
    expected += [2 * x + (i == 0) for i, x in enumerate(ids)]
  assert source._corpus.Read('tokens', 0, 999).tolist() == expected


FIRST_ONLY = {'type': 'Metaspace', 'replacement': '_', 'prepend_scheme': 'first', 'split': True}


@pytest.mark.parametrize('as_text, parts', [(False, {}), (True, {}), (False, FIRST_ONLY)])
def test_ids_in_one_array_are_those_of_each_text(tmp_path, monkeypatch, as_text, parts):
  monkeypatch.setattr(bulk, '_LEAST_JOINED', 1)
  p = Hub(tmp_path, **({'pre_tokenizer': parts} if parts else {}))
  (own := p.Set(split_special_tokens=as_text).Instantiate()).Prepare('', list)
  pieces = st.sampled_from(['red', ' ', '\n', 'a', '1', '2', '<|', '\0', *chats.SPECIAL])

  @hypothesis.given(st.lists(st.lists(pieces).map(''.join)), st.sampled_from(['', '\n']))
  def Check(given, end):
    ids, counts = own.EncodeFlat(given, end)
    expected = own.Encode([x + end for x in given])
    assert ids.tolist() == [*itertools.chain(*expected)]
    assert counts.tolist() == list(map(len, expected))

  Check()
  assert bool(own._bulk._checked) == (not parts)


def test_a_second_job_waits_for_the_first_and_builds_nothing(tmp_path, caplog):
  caplog.set_level('INFO', 'ciklo')
  found, arguments = [], (str(tmp_path), {'x': np.uint8})
  second = threading.Thread(target=lambda: found.append(corpus.Corpus(*arguments, None)))

  def Build(append):
    second.start()
    commands.WaitFor(lambda: 'Waiting for another job' in caplog.text, 'the second job')
    append('x', [1, 2])
    return {}

  corpus.Corpus(*arguments, Build)
  second.join()
  assert found[0].Read('x', 0, 2).tolist() == [1, 2]


def test_a_shared_corpus_tells_files_of_one_name_size_and_time_apart(tmp_path):
  found = set()
  for name in ('red', 'cat'):
    (tmp_path / name).mkdir()
    (tmp_path / name / 'a.txt').write_text(name)
    os.utime(tmp_path / name / 'a.txt', (0, 0))
    p = inputs.StreamInput.Params().Set(file_pattern='a.txt', tokenizer=Hub(tmp_path))
    p.Set(data_dir=str(tmp_path / name), corpus_dir=str(tmp_path / 'shared'))
    found.add(Open(p).Fingerprint())
  assert len(found) == 2


def test_tokenising_shows_its_progress_and_holds_off_the_stall_deadline(
  tmp_path, monkeypatch, small, caplog
):
  caplog.set_level('INFO', 'ciklo')
  monkeypatch.setattr(progress, '_LINE_SECONDS', 0)
  monkeypatch.setattr(progress, '_last_beat', float('-inf'))
  job = supervisor._Running('executor', None, monitor.Monitor(start=time.monotonic() - 10_000))
  with pytest.raises(errors.CikloError, match='has stalled'):
    supervisor._RaiseIfStalled(job, 600, time.monotonic())
  Open(Case('words', tmp_path))
  supervisor._RaiseIfStalled(job, 600, time.monotonic())
  assert re.search(r'Tokenising \S*a\.src and 1 more: [1-9]\d%, \S+B/s, \S+ left', caplog.text)
  with pytest.raises(errors.CikloError, match='has stalled'):
    supervisor._RaiseIfStalled(job, 600, time.monotonic() + 10_000)


@pytest.mark.parametrize('least, count', [(1, 1), (1 << 20, 0)])
def test_a_start_that_fails_keeps_only_a_costly_corpus(tmp_path, monkeypatch, least, count):
  monkeypatch.setattr(corpus, '_COSTLY_BYTES', least)
  start = opening.Opening(str(tmp_path / 'run'))
  Open(Case('words', tmp_path), tmp_path / 'run')
  start.Undo()
  assert len(list(tmp_path.glob('run/corpus/*/tokens'))) == count


def Tokenize(cli, folder, *flags, module='ciklo.tools.cli'):
  flags = f'--data_dir={cli.folder}', f'--corpus_dir={cli.folder / folder}', *flags
  return cli.Launch(module, 'tokenize', '--model=lm.shakespeare.Transformer', *flags)


def test_runs_take_what_the_tool_has_prepared(cli):
  (cli.folder / 'input.txt').write_text(verse := texts.Verse())
  assert f'tokens {len(verse):,}' in Tokenize(cli, 'shared').Wait()
  before = {x: x.stat().st_mtime_ns for x in cli.folder.glob('shared/**/*')}
  overrides = f"{texts.TINY_LM}; train.max_steps : 0; input.corpus_dir : '{cli.folder}/shared'"
  key = 'lm.shakespeare.Transformer'
  experiment = model_registry.GetExperiment(key, overrides, data_dir=str(cli.folder))
  jobs.Run(cli.logdir, experiment, 'trainer')
  assert before == {x: x.stat().st_mtime_ns for x in cli.folder.glob('shared/**/*')}
  assert not (cli.logdir / 'corpus').exists()
  runs.AssertOneMessage(Tokenize(cli, 'shared', '--dataset=Prompts').Wait(2), 'prompts.txt')


def Main():
  """Is `ciklo`, killed at the third part of a corpus while its workers are running."""
  inputs._PART_SIZE = lines._CHUNK_BYTES = 100
  corpus_writer._KEEP_SECONDS = workers._ALONE_SECONDS = 0
  calls, keep = itertools.count(), corpus_writer.Writer.Keep
  corpus_writer.Writer.Keep = lambda x: (
    keep(x) if next(calls) < 2 else os.kill(os.getpid(), signal.SIGKILL)
  )
  cli_lib.Main()


@pytest.mark.slow
def test_a_killed_tool_goes_on_and_two_at_once_agree(cli):
  (cli.folder / 'input.txt').write_text(texts.Verse())
  Tokenize(cli, 'a', module='tests.core.text.building_test').Wait(-signal.SIGKILL)
  outputs = [x.Wait() for x in [Tokenize(cli, 'a'), Tokenize(cli, 'a'), Tokenize(cli, 'b')]]
  assert sum('Going on with' in x for x in outputs) == 1
  assert Content(cli.folder / 'a') == Content(cli.folder / 'b')
