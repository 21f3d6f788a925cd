"""StyleGAN-DSAD: StyleGAN with dual self-attention and a depthwise separable discriminator."""
