"""The machinery behind `hyperparams.Params`: the tree, its text and its proto."""
