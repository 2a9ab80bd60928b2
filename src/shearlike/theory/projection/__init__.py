"""From two tracers to their angular power spectrum."""
