"""The operator's TOML file, a module for each section."""
