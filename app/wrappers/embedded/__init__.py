"""Source that is copied into generated modules, without each file's docstring and imports.

It must import nothing from outside this package, use only the globals in `names.RESERVED_GLOBALS`, and be formatted
identically at every line length from 88 up.
"""
