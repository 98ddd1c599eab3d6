"""Settings, database, queue, crypto, outbound HTTP and errors."""
