"""Samples of galaxies, with their redshift errors, alignments and calibration."""
