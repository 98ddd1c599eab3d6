"""What `deputize demo` adds to the service: a sample issue tracker, and a scripted model that needs no API key."""
