"""The parts of a training update: gradients, loss scaling, averaging and their one order."""
