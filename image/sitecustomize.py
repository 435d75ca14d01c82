"""Starts tpucache from a folder on PYTHONPATH, then runs the sitecustomize that this one hides."""

import os
import site
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_here = os.path.dirname(os.path.abspath(__file__))

# Python reads .pth files only in site folders, and ours turns the JAX plugin on.
site.addsitedir(_here)

_hidden = PathFinder.find_spec(__name__, [p for p in sys.path if os.path.abspath(p) != _here])
if _hidden and _hidden.loader:
    sys.modules[__name__] = module_from_spec(_hidden)
    _hidden.loader.exec_module(sys.modules[__name__])
