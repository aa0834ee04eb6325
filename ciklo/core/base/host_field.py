"""A stand-in, on the device, for a part of the batch that stays on the host."""

import dataclasses
from typing import Any, NoReturn

from ciklo.core.base import errors


@dataclasses.dataclass(frozen=True)
class HostField:
  """A string field. Return it from `Decode`, or pass it to a summary, to get its rows."""

  path: str

  def __getitem__(self, index: Any) -> NoReturn:
    self.__tf_tensor__()

  def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> NoReturn:
    raise errors.UserError(
      f"the batch's '{self.path}' holds strings, which stay on the host. Turn them into ids in the "
      'input generator, or use them in PostProcessDecodeOut.'
    )
