"""The files that `shearlike init` writes."""
