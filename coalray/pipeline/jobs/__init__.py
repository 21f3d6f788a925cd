"""The jobs of a run: what each is made from, and the folder that it writes to."""
