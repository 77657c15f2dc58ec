# refexp-fast, with a closer look at the few boxes that are still in the running for a phrase.
base: refexp-fast
crops: {max_boxes: 3, min_score: 0.05}
