"""Jobs and their runs: what is recorded, and what is fetched ahead."""
