"""Runs a program, and then prints the seconds that its sessions took to open and to run."""

import json
import runpy
import sys
import time

import onnxruntime

seconds = {"opening": 0.0, "running": 0.0}


def count(name, part):
    method = getattr(onnxruntime.InferenceSession, name)

    def counted(*arguments, **keywords):
        before, start = seconds[part], time.perf_counter()
        try:
            return method(*arguments, **keywords)
        finally:
            # One counted method may call another.
            seconds[part] = before + time.perf_counter() - start

    setattr(onnxruntime.InferenceSession, name, counted)


count("__init__", "opening")
count("run", "running")
count("run_with_iobinding", "running")
runpy.run_path(sys.argv[1], run_name="__main__")
print(json.dumps(seconds))
