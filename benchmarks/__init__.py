"""briskit timed beside its fastest peers."""
