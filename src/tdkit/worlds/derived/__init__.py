"""The finite model of a simulator, from its `step` alone."""
