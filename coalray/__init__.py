"""coalray: from a few labelled belt photos to a served foreign-object detector."""

__version__ = "0.1.0"
