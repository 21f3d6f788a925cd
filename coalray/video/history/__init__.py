"""What a watch keeps on disk: its events, their evidence and the annotated video."""
