# The method of Mao et al. 2016 on a frozen ResNet-18, tuned on val for a thousand photos and two cores.
task: refexp
backbone: {name: resnet18}
speaker: {embedding_size: 256, hidden_size: 256, dropout: 0.5, standardise: true}
loss: {name: max_margin, negatives: hard_true, hard_share: 0.7, margin: 1.0, weight: 1.0, average_tokens: true}
training: {optimizer: adamw, learning_rate: 0.002, weight_decay: 0.01, batch_size: 64, epochs: 8}
