"""Photos and labels: decoding, label formats, splits, shards and storage."""
