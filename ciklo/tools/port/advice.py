"""What to use in place of Lingvo's names. docs/lingvo.md has the same tables."""

from collections.abc import Iterable
import difflib

# Each key holds names between spaces.
NAMES = {
  'recurrent py_utils.ForLoop py_utils.WhileLoop': 'Loop with `py_utils.Scan`.',
  'beam_search_helper target_sequence_sampler': 'Use `decoding.search.Search`.',
  'predictor inference_graph_exporter': 'Use `ciklo export` and `ciklo.predictor.Predictor`.',
  'tpu_summary summary_utils.scalar_v2': '`summary_utils.scalar` works on every device.',
  'py_utils.AuxLossContext': 'Use `py_utils.AddAuxLoss`.',
  'py_utils.UpdateBatchNormVars': 'Use `py_utils.UpdateState`.',
  'py_utils.GenerateStepSeedPair py_utils.DeterministicDropout': (
    'Use `self.NextSeed()`, or `layers.DropoutLayer`, which repeats.'
  ),
  'py_utils.CreateVariable': 'Use `self.CreateVariable` in a layer.',
  'py_utils.Matmul py_utils.ProjectLastDim': 'Use `tf.matmul` or `tf.einsum`.',
  'py_utils.Function py_utils.CallDefun tf.Defun': 'Call the Python function itself.',
  'py_utils.assert_greater py_utils.assert_less py_utils.assert_between py_utils.Assert': (
    'Use `py_utils.assert_equal(condition, True)`.'
  ),
  'conv_layers_with_time_padding.Conv2DLayerWithPadding': 'Use `layers.Conv2DLayer`.',
  'batch_major_attention.LocalSelfAttention batch_major_attention.LocalSelfAttentionXL': (
    'Set `left_context` and `right_context` on `MultiHeadedAttention` or its XL form.'
  ),
  'optimizer.DistributedShampoo optimizer.AdaGraft': 'Derive the rule from `optimizer.Base`.',
  'optimizer.XLAShardingAdafactorAccuGrad optimizer.GradientAggregationOptimizer': (
    'Wrap the rule in `optimizer.Accumulator`.'
  ),
  'metrics.TpuEvalMetrics metrics.TpuVariableMetrics': 'The loop sums those of `ComputeLoss`.',
  'base_input_generator.BaseTinyDatasetInput': 'Use `base_input_generator.ArrayInputGenerator`.',
  'base_input_generator.TFDataSequenceInputGenerator datasource.TFDatasetBatchBySequenceLength': (
    'Call `bucket_by_sequence_length` in a `datasource.TFDatasetSource`.'
  ),
  'datasource.TFDatasetMixer datasource.CrossBatchMixingDataSource': (
    'Call `sample_from_datasets` in a `datasource.TFDatasetSource`.'
  ),
  'base_model.MultiTaskModel base_model_params.MultiTaskModelParams': (
    'Make one task with several learners.'
  ),
  'gpipe': 'Set `stacked` on a stack, and give the mesh a `stage` axis.',
  'tpu_embedding_layers': 'Use `layers.SimpleEmbeddingLayer`, which a mesh cuts.',
  'quant_utils': 'Quantisation is not supported.',
}
FIELDS = {
  'use_per_host_infeed tpu_infeed_parallelism start_up_delay_steps enqueue_max_steps': (
    'Leave it out; the executor feeds every replica.'
  ),
  'use_einsum use_fused_layernorm use_defun chunk_size allow_implicit_capture on_ps': (
    'Leave it out; it changes no result.'
  ),
  'colocate_gradients_with_ops gate_gradients grad_aggregation_method': (
    'Leave it out; gradients are summed in a fixed order.'
  ),
  'eval_all_checkpoints decode_all_checkpoints': 'Leave it out; side jobs score every checkpoint.',
  'load_checkpoint_from': 'Use `--job=evaler_once_<ds>@STEP`.',
  'init_from_checkpoint_override': 'Use `init_from_checkpoint_rules`.',
  'grad_norm_tracker': 'Use `grad_norm_to_clip_to_zero`.',
  'tfevent_file': 'Leave it out; the history is read from score files.',
  'flush_every_n': 'Leave it out; an evaluation ends with its partial batches.',
}


def ForName(name: str, neighbours: Iterable[str]) -> str:
  """Returns advice on a module's or a class's missing attribute, given those that it has."""
  if name.startswith('tasks.'):
    return "Lingvo's own tasks are not carried over; port that file too."
  return _Advice(NAMES, name, neighbours, 'Write it yourself, or copy it from Lingvo.')


def ForField(name: str, neighbours: Iterable[str]) -> str:
  """The same for a field of params."""
  return _Advice(FIELDS, name, neighbours, "Leave it out, if it is at Lingvo's default.")


def _Advice(table: dict[str, str], name: str, neighbours: Iterable[str], last: str) -> str:
  known = next((text for names, text in table.items() if name in names.split()), None)
  nearest = difflib.get_close_matches(name.rpartition('.')[2], neighbours, n=1)
  return known or last + ''.join(f" The nearest name is '{x}'." for x in nearest)
