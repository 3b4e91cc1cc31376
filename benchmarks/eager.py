"""The fastest possible `torch:` adapter."""


def run(module, inputs):
    return module(*inputs)
