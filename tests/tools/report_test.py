import html.parser

import pytest

from ciklo.core import errors
from ciklo.core import plot
from ciklo.executors.storage import events
from ciklo.executors.storage import scores
from ciklo.tools.report import page
from ciklo.tools.report import reading

MARKUP = '<script>alert("$\\犬")</script><img src=x onerror=y>&amp;'


class Parsed(html.parser.HTMLParser):
  def __init__(self, text):
    super().__init__()
    self.tags, self.texts = [], []
    self.feed(text)

  def handle_starttag(self, tag, attrs):
    self.tags.append((tag, dict(attrs)))

  def handle_data(self, data):
    self.texts.append(data)


def Write(folder, rate):
  (folder / 'control').mkdir(parents=True)
  (folder / 'control/params.txt').write_text(f'rate : {rate}\nunchanged : 1\nown_{rate} : 2\n')
  (folder / 'control/seconds.json').write_text('{"training": 3, "saving": 1}')
  for steps in ([1, 2, 3], [2]):  # The second start goes on from an earlier checkpoint.
    writer = events.EventWriter(f'{folder}/train')
    for step in steps:
      writer.Write(step, {'loss': step * len(steps)}, [plot.Curve('curve', (1, 1), [0], [0])])
    writer.Close()
  decoder = scores.ScoreFolder(f'{folder}/decoder_dev')
  decoder.Write(2, {MARKUP: rate / 8, 'broken': float('nan')})
  with decoder.Records(2) as add:
    add({'reference': MARKUP, 'hypothesis': '\ud800', MARKUP: [MARKUP]})
  return reading.Read(str(folder))


def test_a_page_holds_everything_itself_and_text_stays_text(tmp_path):
  both = [Write(tmp_path / name, rate) for name, rate in (('<b>a', 1), ('b', 3))]
  assert both[0].curves['train', 'loss'] == {1: 3, 2: 2}
  parsed = Parsed(page.Render(both).encode().decode())
  assert not {'script', 'b', 'link'} & {tag for tag, _ in parsed.tags}
  images = [attrs['src'] for tag, attrs in parsed.tags if tag == 'img']
  assert len(images) >= 4 and all(x.startswith('data:image/png;base64,') for x in images)
  assert {MARKUP, '0.125', '0.375', '75%', 'rate', 'own_3'} <= set(parsed.texts)
  assert 'unchanged' not in parsed.texts


def test_a_cut_event_file_is_read_as_far_as_it_goes(tmp_path):
  Write(tmp_path, 1)
  path = max(tmp_path.glob('train/events*'))
  path.write_bytes(path.read_bytes()[:-9])
  assert reading.Read(str(tmp_path)).curves['train', 'loss'] == {1: 3}
  with pytest.raises(errors.UserError, match='is no log directory'):
    reading.Read(str(tmp_path / 'control'))
