"""Generated objects, real cut-outs and generated scenes to labelled images."""
