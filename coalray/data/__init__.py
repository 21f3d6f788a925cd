"""Photos and their labels: decoding, label formats, splits and shards."""
