"""What a watch keeps on disk: its events, their evidence and verdicts, and the annotated video."""
