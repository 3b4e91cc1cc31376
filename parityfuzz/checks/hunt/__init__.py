"""Finding what makes a model go wrong, by running pieces of it on the real activations."""
