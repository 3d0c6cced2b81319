"""The browser UI: a thin layer over `Editor`, on a viser server that accepts only same-origin requests."""
