"""Answers lines of [first, end] with the seconds and the texts of `transformers` for those rows.

It runs in an environment without Ciklo: whisper_peer.py MODEL LANGUAGE RECORDINGS.npz
"""

import json
import sys
import time

import numpy as np
import torch
import transformers


def Main(name: str, language: str, path: str) -> None:
  processor, found = transformers.WhisperProcessor.from_pretrained(name), np.load(path)
  model = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
  recordings = [x[:n] for x, n in zip(found['waveform'], found['samples'], strict=True)]
  for line in sys.stdin:
    rows, start = recordings[slice(*json.loads(line))], time.perf_counter()
    features = processor(rows, sampling_rate=16000, return_tensors='pt').input_features
    ids = model.eval().generate(features, language=language, task='transcribe', num_beams=1)
    texts = [x.strip() for x in processor.batch_decode(ids, skip_special_tokens=True)]
    print(json.dumps([time.perf_counter() - start, texts]), flush=True)


if __name__ == '__main__':
  with torch.inference_mode():
    Main(*sys.argv[1:])
