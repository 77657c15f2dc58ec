"""Words taught from photos after training, which both families of model can use."""
