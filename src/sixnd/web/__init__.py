"""The planner over HTTP: an API, and a page that is built on it."""
