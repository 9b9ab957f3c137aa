"""Files for the launcher, for models with no LIBERO server. Each runs in the model's checkout."""
