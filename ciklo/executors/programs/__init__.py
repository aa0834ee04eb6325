"""Train, eval, decode and fused programs: each a step in the one loop, with its host side."""
