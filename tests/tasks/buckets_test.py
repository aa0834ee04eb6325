"""The inputs of the tasks give in buckets what they give without."""

import pytest

from ciklo.core import program
from ciklo.executors import driver
from tests.support import runs
from tests.support import small

KEYS = {
  'mt.text.Transformer': "datasets['Train'].packed_input : False;",
  'lm.shakespeare.XLNetClassifier': '',
  'summarization.compression.PointerGenerator': '',
  'summarization.compression.Transformer': "datasets['Train'].packed_input : False;",
  'summarization.compression.DraftRefine': '',
  'summarization.compression.DraftEdit': '',
  'ocr.archiscribe.Attention': '',
}


@pytest.mark.parametrize('key', runs.Slow(list(KEYS), but=['ocr.archiscribe.Attention']))
def test_scores_and_outputs_are_the_same(tmp_path, key):
  make, found, values = small.Maker(key, tmp_path), [], None
  for overrides in (KEYS[key] + 'input.num_buckets : 2', KEYS[key]):
    experiment = make(overrides)  # That of translation is fused.
    experiment.params.program_schedule = program.SimpleProgramScheduleForTask('Train', 3, [], 0, 0)
    with driver.Driver(experiment) as running:
      if values:
        running.Load(values)
      else:
        running.Train(3)
      values, records = running.Values(), []
      running.Decode('Dev', records.append)
      texts = sorted(str([x for x in one.values() if isinstance(x, str)]) for one in records)
      found.append((running.Evaluate('Dev')['loss'], texts))
  assert found[0][0] == pytest.approx(found[1][0], 1e-4) and found[0][1] == found[1][1] != []
