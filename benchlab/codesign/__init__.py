"""The elastic eye network, its training, and the co-design of lens, pitch and network."""
