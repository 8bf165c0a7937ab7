"""Launch files: a plan in the words of a framework or a scheduler."""
