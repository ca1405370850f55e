"""Reading, testing and solving the model that prioritized sweeping learns of a live world."""
