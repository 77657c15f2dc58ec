# The full model of Mao et al. 2016, with the sizes and optimiser of sections 5.1 and 5.2.
task: refexp
backbone: {name: vgg16, vgg_from: timm}
speaker: {embedding_size: 1024, hidden_size: 1024, dropout: 0.5}
# The paper gives neither the margin, its weight nor the length of training.
loss: {name: max_margin, negatives: hard_detected, margin: 1.0, weight: 1.0}
training:
  optimizer: sgd
  batch_size: 16
  learning_rate: 0.01
  halve_every: 50000
  clip_norm: 10
  epochs: 30
