# refexp-classes, with the default model's listeners and speaker trained further on the data's sentences.
base: refexp-classes
sentences:
  vocabulary: {min_count: 3}
  listener_training: {learning_rate: 0.002, weight_decay: 0.05, batch_size: 32, epochs: 6}
  loss: {name: max_margin, negatives: hard_true, hard_share: 0.7, weight: 2.0, average_tokens: true, mirror: true}
  speaker_training: {learning_rate: 0.003, weight_decay: 0.01, batch_size: 32, epochs: 4}
  choice: {beam_width: 24, clarity_weight: 20, enough_clarity: 1}
  crops: {max_boxes: 3, min_score: 0.05}
  composition: {made_phrases: 8}
