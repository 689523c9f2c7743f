//! Checks our declarations against NVIDIA's headers.
