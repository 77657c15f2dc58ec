# Listeners and a speaker on frozen SigLIP, with one pass a photo. Tuned on val for a thousand photos.
task: refexp
method: pragmatic
detector: {classifies: true}
vocabulary: {min_count: 3}
listener_training: {learning_rate: 0.002, weight_decay: 0.05, batch_size: 64, epochs: 5}
loss: {name: max_margin, negatives: hard_true, hard_share: 0.7, weight: 2.0, average_tokens: true, mirror: true}
speaker_training: {learning_rate: 0.006, weight_decay: 0.01, batch_size: 64, epochs: 6}
choice: {beam_width: 24, clarity_weight: 20, enough_clarity: 1}
composition: {boxes_per_noun: 8}
