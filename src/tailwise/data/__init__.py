"""Users' folders and tables, listed, checked and decoded."""
