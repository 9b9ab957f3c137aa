"""The only package that knows LIBERO: it turns a task into a cached scene, its starts and goal."""
