"""One module per command; each adds itself to `app`."""
