"""What a regression of two classes is made of: its links, and its density in margins."""
