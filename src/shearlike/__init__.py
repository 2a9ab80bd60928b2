"""Fast cosmic-shear likelihoods for CosmoSIS, with error bars that can be trusted."""
