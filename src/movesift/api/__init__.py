"""The library's entry points: the jobs, their result classes, and saving and loading those."""
