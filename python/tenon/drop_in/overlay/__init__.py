"""What `patch_onnxruntime` puts into the installed `onnxruntime`."""

# Under `tenon exec` this import installs the overlay, so it must come before the overlay's modules.
import onnxruntime  # noqa: F401
