"""The pages of the lens, on the shell of report.html."""
