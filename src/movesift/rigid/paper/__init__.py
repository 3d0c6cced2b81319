"""The method of Stückler and Behnke as published, on the surfels and graph cuts of the default method."""
