format_version: 1
task: refexp
data:
  val_share: 0.1
  test_share: 0.1
  split_seed: 0
  keep_leaks: false
  max_lost_share: 0.05
backbone:
  name: resnet18
  weights: null
detector:
  weights: facebook/detr-resnet-50
  short_side: 320
  min_confidence: 0.6
  fallback_confidence: 0.15
  max_boxes: 16
proposals:
  source: detector
  file: null
  min_score: 0.0
vocabulary:
  min_count: 4
speaker:
  embedding_size: 128
  hidden_size: 128
  dropout: 0.3
  region_dropout: 0.5
  standardise: true
  photo_gain: 0.02
  region_gain: 0.1
  location_gain: 1.0
loss:
  name: max_margin
  negatives: hard_true
  hard_share: 0.7
  softmax_negatives: 5
  margin: 1.0
  weight: 2.0
  average_tokens: true
  mirror: true
training:
  epochs: 8
  steps_per_epoch: null
  batch_size: 64
  optimizer: adamw
  learning_rate: 0.008
  halve_every: null
  momentum: 0.0
  weight_decay: 0.01
  clip_norm: 10.0
  seed: 0
semi_supervised:
  boxes: null
  share: 0.0
  ensemble: 3
  min_area: 0.05
search:
  beam_width: 3
  max_words: 20
prior: uniform
gate:
  min_score: 0.0
  max_drop: 0.01
