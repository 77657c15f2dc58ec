# The method of Hendricks et al. 2016 on a frozen ResNet-18, tuned on val for 3,000 photos and two cores.
task: caption
hold_out: paper
backbone: {name: resnet18}
word_vectors: {window: 2, epochs: 3}
vocabulary: {fill_to: 2200}
classifier:
  dropout: 0.3
  training: {learning_rate: 0.002, weight_decay: 0.1, batch_size: 64, epochs: 12}
language_model:
  width: 256
  max_words: 16
  training: {learning_rate: 0.004, weight_decay: 0.01, batch_size: 128, epochs: 4, steps_per_epoch: 350}
captioner:
  own_word_weight: 4
  training: {learning_rate: 0.002, batch_size: 128, epochs: 3}
  delta_frozen: {learning_rate: 0.005, batch_size: 128, epochs: 3}
  delta_joint: {learning_rate: 0.0005, batch_size: 128, epochs: 1}
transfer: {method: delta, own_word_weight: 7, logit_boost: 2}
search: {beam_width: 3, new_words_once: true}
