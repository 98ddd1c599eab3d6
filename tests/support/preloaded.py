"""What each `deputize` process would import for itself, at its start or on first use."""

import gc
import importlib
import pkgutil

gc.disable()
for package in ("app.cli.commands", "app.api.routes"):
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")
for name in ("app.cli.processes", "app.llm.sdk.adapter", "pydantic_ai.models.anthropic", "genai_prices.data"):
    importlib.import_module(name)
importlib.import_module("pytest")  # A fork begins by importing its parent's main script.
gc.freeze()
