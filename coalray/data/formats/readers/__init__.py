"""One module for each label format.

Each has a function `read`, which takes a `Listing` and yields an `Entry` for each labelled photo.
It skips the files of other formats, and reports its own broken files to the listing. To add a
format, write such a module and name it in `coalray.data.formats.discovery`.
"""
