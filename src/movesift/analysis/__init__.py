"""Statistics of tracks on the floor plan: summaries, line crossings and zone occupancy."""
