"""From people's tables to numbers: columns, categories, formulas and class labels."""
