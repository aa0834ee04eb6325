"""What to use in place of Lingvo's names. None of it changes a result without saying so."""

from collections.abc import Iterable

from ciklo.core.base import errors

TASKS = 'With --lingvo=CHECKOUT, its folder is copied into your project.'
# Each key holds names between spaces.
NAMES = {
  'predictor inference_graph_exporter': 'Use `ciklo export` and `ciklo.predictor.Predictor`.',
  'base_model.MultiTaskSubModel': "Take a task from the whole model's `GetTask`.",
  'optimizer.DistributedShampoo optimizer.AdaGraft egdd': 'Derive the rule from `optimizer.Base`.',
  'optimizer.GradientAggregationOptimizer': (
    '`optimizer.Accumulator` sums batches too, but counts each by the weight of its loss.'
  ),
  'metrics.TpuEvalMetrics metrics.TpuVariableMetrics': 'The loop sums those of `ComputeLoss`.',
  'tpu_embedding_layers tpu_embedding_layers_v1 tpu_embedding_layers_v2': (
    '`layers.SimpleEmbeddingLayer` is cut by a mesh. It has other variables, and the learner of '
    'the other weights.'
  ),
  'batch_major_attention.Builder batch_major_attention.LmBuilder self_attention_layer': (
    '`StackedTransformerLayers` is the plain stack. Its variables have other names.'
  ),
  'batch_major_attention.PipelinedTransformerLayers': (
    'Set `stacked` on a stack, and give the mesh a `stage` axis. Its variables have other names.'
  ),
  'batch_major_attention.ReshapedMultiHeadedAttention '
  'batch_major_attention.ReshapedMultiHeadedProjectionLayer': (
    'Use the plain class on [batch, time, channels].'
  ),
  'flat_beam_search_helper': '`beam_search_helper` has another interface, and may find others.',
  'py_utils.VariableShapePrefixContext repeat_layer': 'Use `builder_layers.RepeatLayer`.',
  'py_utils.VariableListDtypeRegexScope': "Set the layers' `dtype`.",
  'py_utils.FindRelevantBatchNormUpdates': 'A job applies all updates of state by itself.',
  'py_utils.GenerateSeedFromId py_utils.MaybeGenerateSeedFromScope gpipe.GenerateStepSeedPair': (
    '`self.NextSeed()` gives a seed, for other numbers.'
  ),
}
FIELDS: dict[str, str] = {}  # A class has all of Lingvo's, and says itself why one is refused.


def ForName(name: str, neighbours: Iterable[str]) -> str:
  """Returns advice on a module's or a class's missing attribute, given those that it has."""
  if name.startswith('tasks.'):
    return TASKS
  known = next((text for names, text in NAMES.items() if name in names.split()), None)
  # A name that is merely near may compute something else, so only one in another case is offered.
  same = [x for x in neighbours if x.lower() == name.rpartition('.')[2].lower()]
  return known or errors.Suggest(name.rpartition('.')[2], same).strip() or 'Copy it from Lingvo.'


def ForField(name: str, neighbours: Iterable[str]) -> str:
  """The same for a field of params."""
  return 'Lingvo 0.14.2 has none either.' + errors.Suggest(name, neighbours)
