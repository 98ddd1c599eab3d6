"""The samples that `deputize demo` adds to the service: an issue tracker and a scripted model."""
