"""Five real nodes under a seeded schedule of faults, and a checker of what their clients saw."""
