"""The terms of the GAN objective, and the augmentation that the discriminators see."""
