"""Pages, figures and tables, and `Report`, which makes those of a paper."""
