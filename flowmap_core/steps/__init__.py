"""One module for each step after preprocessing: it reads step files, and fills a new one."""
