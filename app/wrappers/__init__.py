"""Generates typed Python functions for an MCP server's tools. Does no I/O.

`codegen` writes the module that users download, and `stubs` the signatures for code mode. Both go from `definitions`
(JSON Schema) through `type_hints` and `signatures` to `type_writer` (source). `probes` and `shapes` supply return types
that a server does not declare, and `drift` compares a generated module with the live server.
"""
