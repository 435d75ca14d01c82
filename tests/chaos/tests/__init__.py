"""Tests of the schedule and the checker: each rule must catch the bug that is planted for it."""
