"""TMRC-SSD, with its MDCS, CLFF and AFM modules. Sections and figures are those of its paper."""
