"""TMRC-SSD, with its MDCS, CLFF and AFM modules."""
