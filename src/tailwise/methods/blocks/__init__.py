"""Small pieces that several methods share."""
