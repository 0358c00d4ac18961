"""Shows the results of a run: in the terminal, as Markdown and as a web page."""
