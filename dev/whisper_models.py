"""Writes tests/stored/whisper: speech, tiny models, and what `transformers` computes with them.

Run it with espeak-ng and a Python that has torch and transformers: python dev/whisper_models.py
"""

import io
import json
import pathlib
import subprocess
import wave

import numpy as np
import torch
import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode

FOLDER, RATE = pathlib.Path(__file__).parents[1] / 'tests/stored/whisper', 16000
SPEECH = {'en': 'Thank you very much.', 'es': 'Buenos días, señor.'}
LANGUAGES = ['en', 'zh', 'de', 'es']  # `transformers` finds their ids by this order.
OTHERS = ['translate', 'transcribe', 'startoflm', 'startofprev', 'nocaptions', 'notimestamps']
SIZES = {
  'd_model': 8,
  'encoder_layers': 1,
  'encoder_attention_heads': 2,
  'encoder_ffn_dim': 12,
  'decoder_layers': 2,
  'decoder_attention_heads': 4,
  'decoder_ffn_dim': 16,
  'max_source_positions': 100,
  'max_target_positions': 32,
  'init_std': 0.4,
}


def Speak(language: str) -> np.ndarray:
  command = ['espeak-ng', '--stdout', '-v', language, SPEECH[language]]
  with wave.open(io.BytesIO(subprocess.check_output(command))) as file:
    x, rate = np.frombuffer(file.readframes(file.getnframes()), np.int16), file.getframerate()
  x = np.int16(np.fft.irfft(np.fft.rfft(x), len(x) * RATE // rate) / 2)
  with wave.open(str(FOLDER / f'{language}.wav'), 'w') as file:
    file.setparams((1, 2, RATE, 0, 'NONE', ''))
    file.writeframes(x.tobytes())
  return np.float32(x / 32768)


def WriteModel(folder: pathlib.Path, bins: int, multilingual: bool) -> None:
  vocab = {x: i for i, x in enumerate([*bytes_to_unicode().values(), 'Ġa', '<|endoftext|>'])}
  tokenizer = transformers.WhisperTokenizer(vocab, [('Ġ', 'a')])
  tokenizer.add_tokens([f'<|{x}|>' for x in ['startoftranscript', *LANGUAGES, *OTHERS]], True)
  ids = {x.strip('<|>'): i for x, i in tokenizer.get_added_vocab().items()}
  own = dict.fromkeys(['bos_token_id', 'eos_token_id', 'pad_token_id'], ids['endoftext'])
  own['decoder_start_token_id'] = ids['startoftranscript']
  config = transformers.WhisperConfig(
    **SIZES, **own, vocab_size=len(tokenizer), num_mel_bins=bins, begin_suppress_tokens=None
  )
  model = transformers.WhisperForConditionalGeneration(config)
  for weight in model.parameters():
    weight.data += 0.2 * torch.randn_like(weight)  # Norms and biases start from constants.
  model.to(torch.bfloat16).save_pretrained(folder)
  tokenizer.save_pretrained(folder)
  transformers.WhisperFeatureExtractor(bins, chunk_length=2).save_pretrained(folder)
  own |= {
    'suppress_tokens': [*range(32), *range(127, 256), *range(ids['endoftext'] + 1, len(tokenizer))],
    'begin_suppress_tokens': [*range(32, 65), *range(91, 127), ids['endoftext']],
    'is_multilingual': multilingual,
    'no_timestamps_token_id': ids['notimestamps'],
    'max_length': config.max_target_positions,
  }
  if multilingual:
    own['lang_to_id'] = {f'<|{x}|>': ids[x] for x in LANGUAGES}
    own['task_to_id'] = {x: ids[x] for x in OTHERS[:2]}
  (folder / 'generation_config.json').write_text(json.dumps(own) + '\n')
  for path in folder.glob('tokenizer*.json'):
    path.write_text(json.dumps(json.loads(path.read_text())) + '\n')


def Results(name: str, recordings: list[np.ndarray], cases: list[dict[str, str]]) -> dict:
  """The first of the cases also gives the prompt of the labels."""
  processor = transformers.WhisperProcessor.from_pretrained(name)
  model = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype='float32').eval()
  features = processor(recordings, sampling_rate=RATE, return_tensors='pt').input_features
  processor.tokenizer.set_prefix_tokens(**cases[0])
  labels = torch.tensor([processor.tokenizer(' ' + SPEECH['en']).input_ids[1:]])
  out = model(features[:1], labels=labels)

  def Texts(case: dict[str, str]) -> list[str]:
    found = processor.batch_decode(model.generate(features, **case), skip_special_tokens=True)
    return [x.strip() for x in found]

  return {
    'features': features[0, ::19, [0, 1, 30, 61, 90, -1]].T.double().round(decimals=5).tolist(),
    'labels': labels[0].tolist(),
    'logits': out.logits[0, :8, 40:44].double().round(decimals=5).tolist(),
    'loss': out.loss.item(),
    'cases': [{'fields': case, 'texts': Texts(case)} for case in cases],
  }


def Main() -> None:
  torch.manual_seed(0)
  FOLDER.mkdir(exist_ok=True)
  recordings = list(map(Speak, SPEECH))
  cases = [{'language': 'en', 'task': 'transcribe'}, {'task': 'transcribe'}]
  cases.append({'language': 'es', 'task': 'translate'})
  WriteModel(FOLDER / 'multilingual', 128, True)
  WriteModel(FOLDER / 'english', 80, False)
  results = {
    'transformers': transformers.__version__,
    'speech': SPEECH,
    'multilingual': Results(str(FOLDER / 'multilingual'), recordings, cases),
    'english': Results(str(FOLDER / 'english'), recordings, [{}]),
    'openai/whisper-tiny': Results('openai/whisper-tiny', recordings, cases),
  }
  (FOLDER / 'results.json').write_text(json.dumps(results) + '\n')


if __name__ == '__main__':
  with torch.no_grad():
    Main()
