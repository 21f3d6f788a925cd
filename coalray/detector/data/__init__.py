"""What a detector is trained on: the decoded photos, and which of them each step draws."""
