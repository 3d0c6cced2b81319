"""The command line: parsing arguments, calling the library, and printing results."""
