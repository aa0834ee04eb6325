import numpy as np
import pytest

from ciklo.tasks.retrieval import ranking


def Filled(first, second, pairs, neighbours=3):
  pool = ranking.Pool(['a', 'b'], neighbours)
  for pair in pairs:
    for name, vectors, i in zip('ab', (first, second), pair, strict=True):
      pool.Update(name, i, np.float32(vectors[i]), {'id': i})
  return pool


def Values(pool):
  return {name: metric.value for name, metric in pool.Scores([1, 5]).items()}


@pytest.mark.parametrize('at_once', [1, 70, 1 << 22])
def test_ranks_are_those_of_a_sort_of_the_distinct_items(monkeypatch, at_once):
  monkeypatch.setattr(ranking, '_SCORES_AT_ONCE', at_once)
  rng = np.random.RandomState(0)
  first, second = rng.randn(2, 20, 3)
  pairs = [tuple(x) for x in rng.randint(0, 20, [40, 2]).tolist()]
  pool, ranks, orders = Filled(first, second, pairs), [], []
  for scores, own in ((first @ second.T, pairs), (second @ first.T, [x[::-1] for x in pairs])):
    ranks.append([])
    for i in dict.fromkeys(i for i, _ in own):
      order = sorted({j for _, j in own}, key=(-scores[i]).__getitem__)
      ranks[-1].append(1 + [(i, j) in own for j in order].index(True))
      orders.append([(j, (i, j) in own) for j in order[:3]])
  records, values = list(pool.Records()), Values(pool)
  assert [x['rank'] for x in records] == ranks[0] + ranks[1]
  assert [[(y['id'], y['right']) for y in x['nearest']] for x in records] == orders
  there, back = map(np.array, ranks)
  assert 0 < values['recall_at_5_a_to_b'] == np.mean(there <= 5) < 1
  assert values['recall_at_1_b_to_a'] == np.mean(back == 1)
  assert values['mrr'] == pytest.approx((np.mean(1 / there) + np.mean(1 / back)) / 2)


@pytest.mark.parametrize('value', [0.0, 0.5, float('nan')])
def test_a_model_that_tells_nothing_apart_has_the_last_rank(value):
  same = np.full([7, 4], value) + 1e-7 * np.random.RandomState(0).rand(7, 4)
  pool = Filled(same, same, zip(range(7), range(7), strict=True), neighbours=9)
  assert Values(pool)['recall_at_5'] == 0 and Values(pool)['mrr'] == pytest.approx(1 / 7)
  assert {len(x['nearest']) for x in pool.Records()} == {7}
  assert np.isnan(value) or all(x['nearest'][-1]['right'] for x in pool.Records())
