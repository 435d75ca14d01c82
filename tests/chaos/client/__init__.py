"""A client process: what it calls, and how it writes that down."""
