"""Interactive lessons, each one HTML file. The library works out the truth; the page draws it."""
