"""CDFFusion, the night `paper` model: a Retinex decomposition (RID-Net), a fusion network and a color mapping."""
