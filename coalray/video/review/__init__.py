"""The page on which operators judge alarms, and the dataset that their verdicts make."""
