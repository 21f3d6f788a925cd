"""TMRC-SSD: its network, training, scoring, and the model folder that it is delivered in."""
