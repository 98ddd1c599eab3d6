"""Turns an OpenAPI document into tools, and a tool's arguments into an HTTP request. Does no I/O.

`document.read_document` goes from bytes (`parsing`, then `swagger` for version 2.0) through `operations` and `schemas`
to the plain data of `models`. `requests.build_request` writes the request with `paths`, `styles` and `bodies`.
"""
