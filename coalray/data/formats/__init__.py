"""Finding, reading, validating and writing label formats.

`listing` lists a dataset's files. `discovery` tries each of the `readers` on them, and keeps the
entries of the format that fits best. `validation` then checks each entry against its photo.
"""
