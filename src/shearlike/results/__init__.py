"""What a paper says of a chain: constraints, goodness of fit, evidence and tension."""
