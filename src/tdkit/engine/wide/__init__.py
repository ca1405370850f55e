"""Training a network by wide backups. docs/networks.md describes the method."""
