"""The database: tables, reads, and writes that share commits."""
