"""Skills in the SKILL.md format."""
