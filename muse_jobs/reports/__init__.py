"""What the HTML reports of every package have in common."""
