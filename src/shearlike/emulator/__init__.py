"""Training, checking and caching an emulator of CAMB."""
