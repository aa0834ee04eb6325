"""Starts a new run from some of another's weights, by `train.init_from_checkpoint_rules`."""

from collections.abc import Mapping
import logging
import re
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.state import variables
from ciklo.core.text import tokenizer
from ciklo.core.training import averaging
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import forms
from ciklo.executors.storage import provenance

log = logging.getLogger('ciklo')
_VOCAB = tokenizer.FOLDER
_FIELD = 'task.train.init_from_checkpoint_rules'


def Read(rules: Any, by_name: Mapping[str, tf.Variable]) -> checkpoints.Values:
  """Is `Open`, and reads the values."""
  found = Open(rules, by_name).items()
  return {name: np.asarray(x, by_name[name].dtype.as_numpy_dtype) for name, x in found}


def Open(rules: Any, by_name: Mapping[str, tf.Variable]) -> dict[str, Any]:
  """Returns the lazy values that the rules give, by the model's names, in their stored types.

  Args:
    rules: {checkpoint: ([(pattern, name), ...], [ignored pattern, ...])}. A pattern has to match
      the start of a variable's name, and each `%s` in `name` takes one of its groups. A variable
      follows the first rule that matches it.
    by_name: the job's variables. Only the layers' own are loaded, never the step or slots.
  """
  kinds = (variables.Kind.WEIGHT, variables.Kind.AVERAGED)
  specs = {name: variables.SpecOf(variable) for name, variable in by_name.items()}
  names = [name for name, spec in specs.items() if spec.kind in kinds or spec.optional]
  values: dict[str, Any] = {}
  for path, (renames, ignored) in _Checked(rules).items():
    prefix = checkpoints.Locate(path)
    stored = checkpoints.Open(prefix)
    left_out = {name for pattern in ignored for name in _Matches(pattern, names)}
    sources: dict[str, str] = {}
    for pattern, template in renames:
      for name, match in _Matches(pattern, names).items():
        if name not in left_out and name not in values:
          sources.setdefault(name, _Source(template, match))
          former = variables.SpecOf(by_name[name]).former_name
          if sources[name] == name and name not in stored and former in stored:
            sources[name] = former
    ends = '', averaging.SUFFIX
    like = {source + end: by_name[name] for name, source in sources.items() for end in ends}
    stored = forms.Converted(stored, like)
    sources = {name: x for name, x in sources.items() if x in stored or not specs[name].optional}
    for name, source in sources.items():
      if source not in stored:
        hint = errors.Suggest(source, stored)
        raise errors.UserError(f'{_FIELD}: {prefix} has no {source}, to load {name} from.{hint}')
      if by_name[name].shape != stored[source].shape:
        raise errors.UserError(
          f'{_FIELD}: {name} is {by_name[name].shape.as_list()}, but {source} in {prefix} is '
          f'{list(stored[source].shape)}. List it among the patterns to leave out.'
        )
    if not sources:
      raise errors.UserError(f'{_FIELD}: the rules for {path} leave nothing to load.')
    values |= _WithAverages(prefix, stored, sources, by_name)
    log.info(
      'Warm start: %d of %d variables from %s (%s).',
      len(sources),
      len(names),
      prefix,
      _Few(sources),
    )
  if fresh := [name for name in names if name not in values]:
    log.info('Warm start: %d keep their initial values (%s).', len(fresh), _Few(fresh))
  return values


def _WithAverages(
  prefix: str,
  read: Mapping[str, Any],
  sources: Mapping[str, str],
  by_name: Mapping[str, tf.Variable],
) -> dict[str, Any]:
  """Takes the sources. A moving average starts as the source's own, or else as the source."""
  suffix = averaging.SUFFIX
  values, left = {}, []
  for name, source in sources.items():
    values[name] = read[source]
    if name + suffix in by_name:
      values[name + suffix] = read.get(source + suffix, read[source])
    elif source + suffix in read:
      left.append(name)
  if left:
    log.warning(
      f'{prefix} was scored with moving averages, which this run does not keep for {len(left):,} '
      f'variables ({_Few(left)}). They start from the last weights. To start them from the '
      f"averages, end their rule's name with '{suffix}'."
    )
  return values


def CompareVocabularies(rules: Any, logdir: str, own: Mapping[str, int] | None = None) -> None:
  """Warns if a run that the rules read from gave its ids other meanings than this one does.

  `own` has the fingerprints of this run's vocabularies.
  """
  for prefix in map(checkpoints.Locate, rules):
    if theirs := OtherVocabulary(prefix, logdir, own or {}):
      log.warning(
        'the warm start was trained with another vocabulary, so its embeddings do not fit. Give '
        "this run's tokenizer %s, and use a new --logdir.",
        theirs,
      )


def OtherVocabulary(prefix: str, logdir: str, own: Mapping[str, int]) -> str | None:
  """Says where the vocabulary of another run's checkpoint is, if that is not this run's."""
  theirs, stored = f'{checkpoints.RunOf(prefix)}/{_VOCAB}', provenance.Read(prefix)
  if provenance.LacksVocabulary(stored, own) or (
    not stored and provenance.FoldersDiffer(f'{logdir}/{_VOCAB}', theirs)
  ):
    names = provenance.VocabularyFiles(theirs)
    return f'the file {names[0]}' if names else f'that of {prefix}'
  return None


def Targets(rules: Any, names: list[str]) -> list[str]:
  """Returns those of some variables that the rules load."""
  found = set[str]()
  for renames, ignored in _Checked(rules).values():
    left_out = {name for pattern in ignored for name in _Found(pattern, names)}
    found |= {name for pattern, _ in renames for name in _Found(pattern, names)} - left_out
  return sorted(found)


def _Checked(rules: Any) -> Mapping[str, Any]:
  def IsList(value: Any, length: int | None = None) -> bool:
    return isinstance(value, (list, tuple)) and length in (None, len(value))

  def IsTexts(value: Any, length: int | None = None) -> bool:
    return IsList(value, length) and all(isinstance(item, str) for item in value)

  if not isinstance(rules, dict) or not all(
    isinstance(path, str)
    and IsList(rule, 2)
    and IsList(rule[0])
    and all(IsTexts(rename, 2) for rename in rule[0])
    and IsTexts(rule[1])
    for path, rule in rules.items()
  ):
    raise errors.UserError(
      f"{_FIELD} has to be like {{'path': ([('(.*)', '%s')], ['.*/softmax/'])}}."
    )
  return rules


def _Found(pattern: str, names: list[str]) -> dict[str, re.Match[str]]:
  try:
    # Rules written for Lingvo may end in ':0'.
    found = {name: re.match(pattern, name) or re.match(pattern, name + ':0') for name in names}
  except re.error as error:
    raise errors.UserError(f'{_FIELD}: {pattern!r} is not a regular expression: {error}.') from None
  return {name: match for name, match in found.items() if match}


def _Matches(pattern: str, names: list[str]) -> dict[str, re.Match[str]]:
  if not (found := _Found(pattern, names)):
    raise errors.UserError(
      f'{_FIELD}: {pattern!r} matches no variable; the model has {_Few(names)}.'
    )
  return found


def _Source(template: str, match: re.Match[str]) -> str:
  first, *rest = template.split('%s')
  if len(rest) != len(match.groups()):
    raise errors.UserError(
      f'{_FIELD}: {template!r} needs one %s for each group of {match.re.pattern!r}.'
    )
  filled = ''.join((group or '') + text for group, text in zip(match.groups(), rest, strict=True))
  return (first + filled).removesuffix(':0')


def _Few(names: Any) -> str:
  names = list(names)
  return ', '.join(names[:4]) + (', ...' if len(names) > 4 else '')
