"""SpecAugment. It lives in the module it is imported from."""

from ciklo.core.layers.speech.augmentation import SpectrumAugmenter
