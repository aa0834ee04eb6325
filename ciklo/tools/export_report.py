"""Puts into words the sizes and the check in the manifest of an int8 or LiteRT export."""

from collections.abc import Iterator, Mapping
from typing import Any

_SHOWN = 3
_LAYERS = {'int8': 'in int8', 'dynamic': 'with dynamic ranges', 'float': 'in float'}


def Lines(manifest: Mapping[str, Any]) -> Iterator[str]:
  """Yields none for any other export."""
  if not (weights := manifest.get('weights')):
    return
  before, after, floats = weights['float_bytes'], weights['bytes'], weights['left_float']
  what = 'The file takes' if 'layers' in weights else 'The weights take'
  share = f', {after / before:.0%} of the {_Size(before)} of the float weights' if before else ''
  yield f'{what} {_Size(after)}{share}.'
  if trained := weights.get('trained_arrays'):
    yield f'{trained:,} of its {weights["int8_arrays"]:,} int8 arrays keep their trained grid.'
  if manifest['int8']:
    if layers := weights.get('layers'):
      kinds = ', '.join(f'{layers[k]:,} {words}' for k, words in _LAYERS.items() if k in layers)
      ranges = f" The activations' ranges are {weights['ranges']}." * bool(weights['ranges'])
      yield f'Dense layers and convolutions: {kinds}.{ranges}'
    total = f'{len(floats):,} arrays, of {_Size(sum(floats.values()))} in all'
    yield f'Left in float are {total}. The largest:' if floats else 'No constant is left in float.'
    yield from (f'  {name}: {_Size(size)}' for name, size in list(floats.items())[:_SHOWN])
  for name, check in manifest['check'].items():
    yield f"'{name}' against the run's model, on {check['examples']:,} examples:"
    for key, x in check['outputs'].items():
      if 'same' in x:
        yield f'  {key} is the same for {x["same"]:.1%}'
      else:
        yield f'  {key} differs by {x["relative"]:.2%}, and a value by up to {x["largest"]:.2g}'


def _Size(count: int) -> str:
  units = (('GB', 10**9), ('MB', 10**6), ('kB', 10**3))
  return next((f'{count / n:.1f} {unit}' for unit, n in units if count >= n), f'{count} bytes')
