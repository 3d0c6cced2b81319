"""The method of Sofer, Hassner and Sharf (2013) as published: `--preset paper`."""
