"""Judging likelihoods on mocks: Gaussianity, compression, bias and coverage."""
