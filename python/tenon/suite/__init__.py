"""Takes many models through export, import, compile, run and compare: `tenon suite`."""
