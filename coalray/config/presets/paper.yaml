# The papers' own sizes and settings, which are the defaults in settings.py.
generator:
  kind: object  # `scene` is as published, but only objects give labelled images.
cluster:
  trainers_per_gpu: 1
