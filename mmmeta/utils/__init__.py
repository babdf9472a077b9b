"""Small parts that every layer uses: errors, logging, progress, saving and drawing."""
