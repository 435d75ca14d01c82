"""Tests of how the cache explains its misses and accounts for its hits."""
