import os

# The reference engines report usage unless told not to.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
