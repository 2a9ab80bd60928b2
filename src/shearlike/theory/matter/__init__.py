"""The background and the matter power spectrum."""
