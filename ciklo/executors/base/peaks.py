"""The most that accelerators can do. Importing this does not import TensorFlow."""

import re

# The makers' TFLOP/s for dense products in 16 bits. The first pattern that is in a name counts.
_PEAKS = {
  'TPU v4$': 275,
  'TPU v5( lite|e)': 197,
  'TPU v5p?$': 459,
  'TPU v6( lite|e)': 918,
  'A100': 312,
  'H100 PCIe': 756,
  'H[12]00 NVL': 835,
  'H[12]00': 989,
  'B200': 2250,
  'L4': 121,
  'L40S': 362,
}


def Of(chip: str) -> float | None:
  """Returns the FLOP/s of a device of this name, if they are known. MIG is a part of a GPU."""
  found = (1e12 * peak for name, peak in _PEAKS.items() if re.search(rf'\b{name}\b', chip))
  return None if 'MIG' in chip else next(found, None)
