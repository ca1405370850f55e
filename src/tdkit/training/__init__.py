"""Running methods on worlds, and what comes of it."""
