# The Deep Compositional Captioner of Hendricks et al. 2016, with the settings of the authors' code.
task: caption
hold_out: paper
backbone: {name: vgg16, vgg_from: timm}
concepts: {count: 471}
# The paper gives no schedule for the classifier; this is the usual one for fine-tuning VGG.
classifier:
  fine_tune: true
  new_words_from: in_domain
  dropout: 0.5
  training: {optimizer: sgd, learning_rate: 0.001, momentum: 0.9, halve_every: 20000, batch_size: 32, epochs: 12, steps_per_epoch: 5000}
language_model:
  width: 512
  training: &authors {optimizer: sgd, learning_rate: 0.01, momentum: 0.9, halve_every: 20000, clip_norm: 10, batch_size: 100, epochs: 22, steps_per_epoch: 5000}
captioner:
  training: *authors
  delta_frozen: {<<: *authors, epochs: 10}
  delta_joint: {<<: *authors, epochs: 1, learning_rate: 0.001}
transfer: {method: direct}
search: {beam_width: 1}
