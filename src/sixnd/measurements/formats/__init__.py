"""One module for each format. `reading` lists them."""
