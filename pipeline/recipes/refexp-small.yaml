# The method of Mao et al. 2016 on a frozen ResNet-18, tuned on val for a thousand photos and two cores.
task: refexp
backbone: {name: resnet18}
speaker:
  embedding_size: 128
  hidden_size: 128
  dropout: 0.3
  # So few photos are soon learnt by heart from their features, and the location numbers are then ignored.
  standardise: true
  region_dropout: 0.5
  region_gain: 0.1
  photo_gain: 0.02
loss: {name: max_margin, negatives: hard_true, hard_share: 0.7, weight: 2.0, average_tokens: true, mirror: true}
training: {optimizer: adamw, learning_rate: 0.008, weight_decay: 0.01, batch_size: 64, epochs: 8}
