format_version: 1
task: caption
hold_out:
- paper
synonyms: {}
sources: {}
clusters:
  count: 8
  categories: null
data:
  val_share: 0.1
  test_share: 0.1
  split_seed: 0
  keep_leaks: false
  max_lost_share: 0.05
backbone:
  name: resnet18
  weights: null
text:
  keep_every: 1
word_vectors:
  file: null
  size: 100
  window: 2
  epochs: 3
  min_count: 3
vocabulary:
  min_count: 4
  fill_to: 2200
concepts:
  count: 471
classifier:
  new_words_from: both
  fine_tune: false
  dropout: 0.3
  training:
    epochs: 12
    steps_per_epoch: null
    batch_size: 64
    optimizer: adamw
    learning_rate: 0.002
    halve_every: null
    momentum: 0.0
    weight_decay: 0.1
    clip_norm: 10.0
    seed: 0
language_model:
  width: 256
  dropout: 0.0
  max_words: 16
  training:
    epochs: 4
    steps_per_epoch: 350
    batch_size: 128
    optimizer: adamw
    learning_rate: 0.004
    halve_every: null
    momentum: 0.0
    weight_decay: 0.01
    clip_norm: 10.0
    seed: 0
captioner:
  own_word_weight: 4.0
  dropout: 0.0
  training:
    epochs: 3
    steps_per_epoch: null
    batch_size: 128
    optimizer: adamw
    learning_rate: 0.002
    halve_every: null
    momentum: 0.0
    weight_decay: 0.0
    clip_norm: 10.0
    seed: 0
  delta_frozen:
    epochs: 3
    steps_per_epoch: null
    batch_size: 128
    optimizer: adamw
    learning_rate: 0.005
    halve_every: null
    momentum: 0.0
    weight_decay: 0.0
    clip_norm: 10.0
    seed: 0
  delta_joint:
    epochs: 1
    steps_per_epoch: null
    batch_size: 128
    optimizer: adamw
    learning_rate: 0.0005
    halve_every: null
    momentum: 0.0
    weight_decay: 0.0
    clip_norm: 10.0
    seed: 0
transfer:
  method: delta
  own_word_weight: 7.0
  logit_boost: 2.0
search:
  beam_width: 3
  max_words: 20
  new_words_once: true
meteor: true
gate:
  min_score: 0.0
  max_drop: 0.01
