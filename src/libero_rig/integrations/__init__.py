"""Plug-ins for other harnesses. Each imports its harness, which libero-rig doesn't install."""
