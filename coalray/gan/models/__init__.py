"""The GAN architectures. `interface.py` says what one provides, and `build.py` chooses one."""
