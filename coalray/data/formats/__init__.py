"""Finding, reading, validating and writing label formats.

`inventory` sorts out the files that cannot be data. `discovery` tries each of the `readers` on the
rest, through a `listing`, and keeps the entries of the format that fits best. `validation` then
checks each entry against its photo.
"""
