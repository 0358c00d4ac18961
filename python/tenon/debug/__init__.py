"""The code behind `tenon verify` and `tenon reduce`, and timing. It has no public Python API."""
