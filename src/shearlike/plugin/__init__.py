"""What CosmoSIS needs: options in, the datablock in and out, samplers, and a guarded run."""
