# caption-small for a few dozen clips.
base: caption-small
hold_out: dog
# The first seed that puts clips of dogs in both train and test.
data: {val_share: 0.1, test_share: 0.3, split_seed: 2}
classifier: {training: {batch_size: 8, learning_rate: 0.001}}
language_model: {training: {epochs: 2, steps_per_epoch: 150}}
captioner: {training: {batch_size: 32}}
transfer: {method: direct}
