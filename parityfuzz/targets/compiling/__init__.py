"""What the targets that compile a `torch.nn.Module` share."""
