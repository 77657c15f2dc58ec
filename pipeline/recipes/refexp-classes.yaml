# A detector trained on the data's boxes, whose classes become words. `deixis train` runs it on boxes alone.
task: refexp
method: classes
data: {by_photo: true, val_share: 0.15, test_share: 0.15}
stock_detector: {min_confidence: 0.1, fallback_confidence: 0.1}
# Average precision on a few dozen photos moves by more than the usual 0.01 from one seed to the next.
gate: {max_drop: 0.03}
