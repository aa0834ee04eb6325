"""Runs a LiteRT file in LiteRT's own interpreter, and tells what is in it."""

import collections
from collections.abc import Mapping
import importlib
import threading
from typing import Any

import numpy as np

from ciklo.core.base import errors
from ciklo.executors import process

NAME = 'model.tflite'
# By a kind of op that takes weights, their place among its inputs.
_PRODUCTS = {
  'FULLY_CONNECTED': 1,
  'CONV_2D': 1,
  'DEPTHWISE_CONV_2D': 1,
  'TRANSPOSE_CONV': 1,
  'CONV_3D': 1,
}


def Library(module: str = 'interpreter') -> Any:
  """Returns a module of LiteRT's package."""
  try:
    return importlib.import_module(f'ai_edge_litert.{module}')
  except ImportError:
    raise errors.UserError("LiteRT needs its interpreter: pip install 'ciklo[litert]'.") from None


class Model:
  """The signatures of one file. Threads take turns at it."""

  def __init__(self, content: bytes) -> None:
    with process.HeldBackStderr():  # It announces its delegate.
      interpreter = Library().Interpreter(model_content=content)
      interpreter.allocate_tensors()
    names = interpreter.get_signature_list()
    self._runners = {name: interpreter.get_signature_runner(name) for name in names}
    self._lock = threading.Lock()

  def Run(self, signature: str, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns a signature's outputs."""
    with self._lock:
      return self._runners[signature](**inputs)


def Contents(content: bytes) -> dict[str, Any]:
  """Returns the bytes of a file's float constants, by name, and how its layers compute.

  A layer is 'int8' if its input is too, 'dynamic' if its weights are and it rounds its input as it
  goes, and otherwise 'float'.
  """
  schema = Library('schema_py_generated')
  model, types = schema.ModelT.InitFromPackedBuf(content, 0), schema.TensorType
  places = {getattr(schema.BuiltinOperator, name): i for name, i in _PRODUCTS.items()}
  layers, floats = collections.Counter[str](), dict[int, tuple[str, int]]()
  for graph in model.subgraphs:
    for op in graph.operators or ():
      code = model.operatorCodes[op.opcodeIndex]
      if (place := places.get(max(code.builtinCode, code.deprecatedBuiltinCode))) is not None:
        weights, result = graph.tensors[op.inputs[place]], graph.tensors[op.outputs[0]]
        dynamic = weights.type == types.INT8
        layers['int8' if result.type == types.INT8 else 'dynamic' if dynamic else 'float'] += 1
    for x in graph.tensors or ():
      if x.type == types.FLOAT32 and (data := model.buffers[x.buffer].data) is not None:
        shape = [] if x.shape is None else x.shape.tolist()
        floats[x.buffer] = f'constant {x.buffer} of shape {shape}', len(data)
  return {
    'layers': dict(sorted(layers.items())),
    'left_float': dict(sorted(floats.values(), key=lambda pair: -pair[1])),
  }
