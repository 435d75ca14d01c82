"""What a node does when its disk fails it, and a worker when its node or its process does."""
