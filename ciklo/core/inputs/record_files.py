"""The records of a `GenericInput`, in the order in which it takes them."""

from collections.abc import Iterator, Sequence
import dataclasses
import re
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base import files
from ciklo.core.data import omissions
from ciklo.core.text import lines
from ciklo.core.text import patterns
from ciklo.core.text import tfrecords

# Records pass from Python to TensorFlow in groups of this many, or of this size.
_GROUP_RECORDS, _GROUP_SIZE = 1024, 1 << 20
# Each pass allocates the whole buffer anew, so one above this size is fitted to files below that.
_LARGE_BUFFER, _SMALL_BYTES = 100_000, 16 << 20
_FORMAT = '(text|tfrecord)(?:_gzip|_zlib)?:'


@dataclasses.dataclass(frozen=True)
class Reader:
  """Reads the part `shard`, a (count, index), of each file. Without `sequential` it shuffles."""

  tally: omissions.Tally
  sequential: bool
  seed: int | None
  buffer_size: int
  parallelism: int
  shard: tuple[int, int]

  def OnePass(self, file_pattern: str) -> tf.data.Dataset:
    """Returns each record once."""
    if counted := re.fullmatch(r'iota:([0-9]+)', file_pattern):
      numbers = tf.data.Dataset.range(count := int(counted[1])).shard(*self.shard)
      records = numbers.map(lambda i: tf.strings.as_string(i, width=10, fill='0'))
      return records if self.sequential else self._Shuffled(records, count)
    if not (match := re.fullmatch(f'{_FORMAT}(.+)', file_pattern)):
      raise errors.UserError(
        f"file_pattern {file_pattern!r} has to start with 'text:' or 'tfrecord:'."
      )
    globs = re.sub(f',{match[1]}(_gzip|_zlib)?:', ',', match[2])
    kind, paths = patterns.Match(f'{match[1]}:{globs}', '.')
    read: Any = lines.Read if kind == 'text' else tfrecords.Read

    def Groups(path: bytes) -> Iterator[list[Any]]:
      for group in _Grouped(read(path.decode())):
        self.tally.AddRecords(len(group))
        yield group

    @tf.autograph.experimental.do_not_convert
    def Read(path: tf.Tensor) -> tf.data.Dataset:
      with tf.name_scope(omissions.REPEATABLE):
        spec = tf.TensorSpec([None], tf.string)
        own = tf.data.Dataset.from_generator(Groups, args=[path], output_signature=spec).unbatch()
      return own.shard(*self.shard) if self.shard[0] > 1 else own

    names, most = tf.data.Dataset.from_tensor_slices(paths), self.buffer_size
    if self.sequential:
      return names.flat_map(Read)
    if most > _LARGE_BUFFER and sum(files.Stamp(path)[0] for path in paths) < _SMALL_BYTES:
      most = sum(1 for path in paths for _ in read(path))
    shuffled = names.shuffle(len(paths), self.seed)
    return self._Shuffled(shuffled.interleave(Read, self.parallelism), most)

  def Mixed(self, file_pattern: str, weights: Sequence[float], passes: int) -> tf.data.Dataset:
    """Returns pairs of a source's number and a record. Each glob between commas is a source."""
    globs, sources, kind = file_pattern.split(','), [], ''
    if len(globs) != len(weights) or min(weights) < 0 or not sum(weights):
      raise errors.UserError(
        f'input_source_weights is {list(weights)}. It needs a weight of 0 or more for each of the '
        f'{len(globs)} patterns of {file_pattern!r}, and not all 0.'
      )
    for i, glob in enumerate(globs):
      own = re.match(f'{_FORMAT}|iota:', glob)
      kind = own[0] if own else kind
      reader = dataclasses.replace(self, seed=self.seed and self.seed + i)
      records = reader.OnePass(kind + glob.removeprefix(kind)).repeat(passes)
      sources.append(tf.data.Dataset.zip(tf.data.Dataset.from_tensors(i).repeat(), records))
    shares = [weight / sum(weights) for weight in weights]
    return tf.data.Dataset.sample_from_datasets(sources, shares, self.seed)

  def _Shuffled(self, records: tf.data.Dataset, most: int) -> tf.data.Dataset:
    return records.shuffle(min(self.buffer_size, max(most, 1)), self.seed)


def _Grouped(records: Iterator[Any]) -> Iterator[list[Any]]:
  group, size = [], 0
  for record in records:
    group.append(record)
    size += len(record)
    if len(group) == _GROUP_RECORDS or size >= _GROUP_SIZE:
      yield group
      group, size = [], 0
  if group:
    yield group
