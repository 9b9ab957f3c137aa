"""A package, because lerobot imports every module of the one that it is pointed at."""
