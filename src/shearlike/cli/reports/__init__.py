"""Pages and figures that commands write."""
