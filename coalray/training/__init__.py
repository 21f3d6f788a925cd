"""What the generator and detector loops share. Plain PyTorch, with no Ray."""
