"""Limits, stop strings and the reasons for an output's end, on a table over all prefixes."""

import itertools

import hypothesis
from hypothesis import strategies as st
import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import errors
from ciklo.core.decoding import interface
from ciklo.core.decoding import search
from ciklo.core.decoding import stops
from tests.core import decoding_test

BATCH, LENGTH, EOS = decoding_test.BATCH, decoding_test.LENGTH, decoding_test.EOS
PIECES, Ending = [b'a', b'ab', b''], interface.Ending


def Generate(count=1, jit=False, eos=EOS, limits=None, **fields):
  layer = search.Search.Params().Set(name='search', max_new_tokens=LENGTH, **fields).Instantiate()
  examples = tf.range(BATCH)
  state = {'example': examples, 'code': 0 * examples}
  problem = interface.Problem(decoding_test.Step, state, 0 * examples, eos, limits=limits)
  found, endings = tf.function(
    lambda: layer.Generate(problem, LENGTH, None, lambda: PIECES, count), jit_compile=jit
  )()
  return [
    [(tuple(ids[:n]), Ending(why)) for ids, n, why in zip(*example, strict=True)]
    for example in zip(*(x.numpy().tolist() for x in (*found[:2], endings)), strict=True)
  ]


def Why(ids, stop, limit=LENGTH):
  """Returns why an output ends with its last id, or None if it goes on."""
  if stop in b''.join(PIECES[i] for i in ids):
    return Ending.STOP
  return Ending.END if EOS in ids else Ending.LENGTH if len(ids) == limit else None


@hypothesis.settings(max_examples=60)
@hypothesis.given(
  st.lists(st.text('abé', min_size=1, max_size=4), min_size=1, max_size=3),
  st.lists(st.lists(st.sampled_from(list('abé'.encode())), max_size=3).map(bytes), max_size=8),
)
def test_a_stop_string_is_found_wherever_tokens_cut_it(strings, pieces):
  automaton = stops.Automaton(strings, pieces)
  table, state, text = automaton.Table().numpy(), 0, b''
  for i, piece in enumerate(pieces):
    state, text = table[state, i], text + piece
    assert (state == automaton.found) == any(x.encode() in text for x in strings)


@pytest.mark.parametrize('jit', [False, True])
def test_each_row_ends_at_its_own_stop_string_end_or_limit(jit):
  limits, reasons = [4, 4, 1, 0, 3, 2], set()
  found = Generate(jit=jit, limits=tf.constant(limits), method='greedy', stop_strings=['aa'])
  for example, limit in enumerate(limits):
    ids = ()
    while (why := Why(ids, b'aa', limit)) is None:
      ids += (int(np.argmax(decoding_test.NextLogProbs(example, ids))),)
    assert found[example] == [(ids, why)]
    reasons.add(why)
  assert len(reasons) > 1


def test_a_wide_beam_ranks_all_outputs_up_to_their_stop_strings():
  every = (x for n in range(1, LENGTH + 1) for x in itertools.product(range(3), repeat=n))
  ended = {x: Why(x, b'ba') for x in every if Why(x[:-1], b'ba') is None}
  ended = {x: why for x, why in ended.items() if why is not None}
  assert set(ended.values()) == {Ending.END, Ending.STOP, Ending.LENGTH}
  found = Generate(len(ended), num_hyps_per_beam=33, stop_strings=['ba'])
  for example, outputs in enumerate(found):
    assert outputs == [(x, ended[x]) for x, _ in decoding_test.Ranked(example, ended, 1)]


def test_any_of_several_ids_ends_an_output():
  for [(ids, why)] in Generate(eos=[1, 2], method='greedy'):
    assert not any(ids[:-1]) and why == (Ending.END if ids[-1] else Ending.LENGTH)


@pytest.mark.parametrize(
  'fields',
  [
    {'stop_strings': 'a'},
    {'stop_strings': ['']},
    {'stop_strings': ['a' * 257]},
    {'repetition_penalty': 0},
  ],
)
def test_bad_settings_are_refused(fields):
  with pytest.raises(errors.UserError, match=next(iter(fields))):
    Generate(**fields)


def test_a_search_that_knows_no_texts_refuses_stop_strings():
  with pytest.raises(errors.UserError, match='stop_strings'):
    decoding_test.Run(stop_strings=['a'])
