"""Imports JAX once, and then runs each script that it is sent in a process of its own.

A request is a line of JSON: the script's path, and its variables. The answer ends with "exit N".
"""

import json
import os
import runpy
import sys

import jax  # noqa: F401

for module in sys.argv[1:]:
    __import__(module)

for line in sys.stdin:
    script, variables = json.loads(line)
    os.environ["TPUCACHE_JOB"] = variables["TPUCACHE_JOB"]
    if (child := os.fork()) == 0:
        os.environ.update(variables)
        os.chdir(os.path.dirname(script))
        sys.path.insert(0, os.getcwd())
        sys.argv, sys.dont_write_bytecode = [script, variables.get("VALUE", "")], True
        runpy.run_path(script, run_name="__main__")
        sys.exit()
    print("exit", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
