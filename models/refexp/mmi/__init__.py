"""The speaker of Mao et al. 2016, which also listens by Bayes' rule."""
