base: caption-small
hold_out: star
word_vectors: {size: 16, epochs: 10}
classifier: {training: {batch_size: 16, epochs: 6}}
language_model: {width: 48, training: {batch_size: 64, learning_rate: 0.01, epochs: 2, steps_per_epoch: 60}}
captioner:
  delta_frozen: {batch_size: 16, learning_rate: 0.05, epochs: 3}
  delta_joint: {batch_size: 16}
transfer: {own_word_weight: null, logit_boost: 0}
meteor: false
