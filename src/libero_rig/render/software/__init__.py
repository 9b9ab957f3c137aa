"""The default renderer: MuJoCo's fixed-function look, drawn on the CPU by Numba kernels."""
