"""What any table needs: cells, number formats and LaTeX."""
