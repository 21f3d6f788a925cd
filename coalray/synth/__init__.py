"""Labelled synthetic images, made from generated objects, real cut-outs and generated scenes."""
