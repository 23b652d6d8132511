"""`/api/v1`: the API of Unicorn History Server, answered from our tables."""
