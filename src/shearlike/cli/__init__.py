"""The `shearlike` command and the demo."""
