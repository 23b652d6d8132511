"""Reading a live scheduler through its REST API."""
