"""A model with its data, cuts, mocks, likelihood and priors, and the checks among them."""
