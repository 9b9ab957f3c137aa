"""Models behind a server. A profile says what a model expects, and a protocol carries it."""
