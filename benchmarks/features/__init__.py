"""Times every feature, through the command line and through Python."""
