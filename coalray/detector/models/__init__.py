"""The detector architectures, and the parts that they share."""
