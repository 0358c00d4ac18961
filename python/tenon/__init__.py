"""Compiles a neural network once into native CPU code that runs at every input shape."""
