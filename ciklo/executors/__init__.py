"""How a model runs: the loop, feeds, devices, programs, checkpoints and jobs."""
