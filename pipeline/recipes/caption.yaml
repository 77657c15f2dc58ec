# SigLIP tags, a decoder that also learns from unpaired text, and constrained search. Tuned on val for two cores.
task: caption
method: constrained
concepts: {count: 700}
vocabulary: {min_count: 5, fill_to: 2000}
decoder:
  training: {learning_rate: 0.004, weight_decay: 0.01, batch_size: 64, epochs: 6, steps_per_epoch: 500}
