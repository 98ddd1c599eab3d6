"""Source that is copied, less its imports, into every generated module.

It imports nothing of ours, uses only the globals in `names.MODULE_WORDS`, and is laid out the same at any line length
from 88 up.
"""
