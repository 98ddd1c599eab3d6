"""REST APIs as servers: their OpenAPI documents, the transport that calls them, and their replies as results."""
