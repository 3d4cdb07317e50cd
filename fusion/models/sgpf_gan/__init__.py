"""SGPF-GAN, the polarization `paper` model: a weight map per region (PIQD) and a dual-stream generator."""
