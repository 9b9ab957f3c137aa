"""Bare MuJoCo under a compiled copy of robosuite's control loop."""
