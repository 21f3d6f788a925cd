"""One reader per label format. Each takes a `Listing` and gives an `Entry` per photo."""
