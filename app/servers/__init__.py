"""Managing listed servers through the API. `connections/listed_servers.py` looks them up."""
