"""The emulator of CAMB that comes trained with the package."""
