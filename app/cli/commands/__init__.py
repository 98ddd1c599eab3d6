"""Each module here has `register(app)`, and imports what is slow only inside its commands."""
