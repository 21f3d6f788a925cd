"""The commands: parse, call, print. Each imports its heavy parts itself, so `--help` is quick."""
