"""Masks on the weights of a layer of your own, which `train.pruning_hparams_dict` sets."""

from ciklo.core.layers.pruned import AddMask
from ciklo.core.layers.pruned import AddToPruningCollections
