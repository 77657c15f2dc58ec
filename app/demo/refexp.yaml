base: refexp-small
# The detector knows photographs, not drawings.
detector: null
speaker: {embedding_size: 64, hidden_size: 64, dropout: 0.1, region_dropout: 0.2}
training: {batch_size: 32, learning_rate: 0.005, epochs: 6}
