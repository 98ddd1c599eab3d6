"""Prints the OpenAPI document. No service starts, and no database is opened."""

import json

from app.api.application import ROUTERS, describe

print(json.dumps(describe(ROUTERS).openapi()))
