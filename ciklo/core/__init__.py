"""What a model is made of: params, layers, inputs, the learner and summaries."""
