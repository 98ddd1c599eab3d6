"""The commands and their options. Every start imports all of these, so slow imports go inside functions."""
