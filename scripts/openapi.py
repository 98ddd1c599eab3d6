"""Prints the OpenAPI document. No service starts, and no database is opened."""

import json

from app.api.application import create_api
from app.core.config.file import Config
from app.core.runtime import Runtime
from app.core.settings import Settings

print(json.dumps(create_api(Runtime(Settings.load({}), Config())).openapi()))
