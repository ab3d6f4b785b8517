"""Results for people to read: report.html, and the shell that it and other pages are made of."""
