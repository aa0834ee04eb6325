"""Values that a layer gathers over the calls of one forward pass."""

from collections.abc import Iterator
import contextlib
from typing import Any

from ciklo.core.base import context
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.state import step_context


class Accumulator:
  """A subclass defines `DefaultValue`. A layer takes one with `RegisterAccumulator`.

  What a step sets lasts for that step. `py_utils.Scan` carries it through its iterations.
  """

  _value: Any = None
  _disabled = 0

  @property
  def is_disabled(self) -> bool:
    """Whether it gives its default, and keeps nothing."""
    return self._disabled > 0

  def Disable(self) -> None:
    """Suspends it until the matching `Enable`."""
    self._disabled += 1

  def Enable(self) -> None:
    """Undoes one `Disable`."""
    assert self.is_disabled, 'Enable has to follow Disable.'
    self._disabled -= 1

  def DefaultValue(self) -> Any:
    """Returns the value before any other is set."""
    raise NotImplementedError(f'{type(self).__name__} does not define DefaultValue.')

  def GetValue(self) -> Any:
    """Returns the value."""
    value = None if self.is_disabled else self._Held()
    return self.DefaultValue() if value is None else value

  def SetValue(self, value: Any) -> None:
    """Replaces the value."""
    if not self.is_disabled:
      if (earlier := context.Current().set_aside) is not None:
        earlier.setdefault(self, self._Held())
      self._Hold(value)

  def Reset(self) -> None:
    """Goes back to the default."""
    self.SetValue(None)

  def _Held(self) -> Any:
    step = step_context.Current()
    return step.gathered.get(self, self._value) if step else self._value

  def _Hold(self, value: Any) -> None:
    if step := step_context.Current():
      step.gathered[self] = value
    else:
      self._value = value


@contextlib.contextmanager
def Aside() -> Iterator[dict[Accumulator, Any]]:
  """Yields the accumulators that the block sets, with the values that they get back after it."""
  earlier: dict[Accumulator, Any] = {}
  try:
    with context.With(set_aside=earlier):
      yield earlier
  finally:
    for one, value in earlier.items():
      one._Hold(value)


class Owner:
  """The part of `BaseLayer` that holds accumulators."""

  _accumulators: NestedMap
  _children: NestedMap
  _CheckUnused: Any

  @property
  def accumulators(self) -> NestedMap:
    """The accumulators of this layer and its descendants."""
    return NestedMap(
      self._children.Transform(lambda child: child.accumulators), **self._accumulators
    )

  def RegisterAccumulator(self, name: str, acc: Accumulator) -> None:
    """Makes `self.accumulators.<name>`."""
    self._CheckUnused(name)
    self._accumulators[name] = acc

  def GetAccumulatorValues(self) -> NestedMap:
    """Returns the value of each of `accumulators`."""
    return self.accumulators.Transform(lambda one: one.GetValue())

  def SetAccumulatorValues(self, new_values_nmap: NestedMap) -> None:
    """Takes a nest like that of `GetAccumulatorValues`."""
    for one, value in zip(self.accumulators.Flatten(), new_values_nmap.Flatten(), strict=True):
      one.SetValue(value)
