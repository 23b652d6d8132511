"""`/api/v2`: a route for each question of the query layer."""
