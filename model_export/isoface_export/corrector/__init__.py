"""Self-supervised training of the network that locates landmarks in a texture map."""
