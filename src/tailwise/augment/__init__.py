"""Weak and strong views, made for a whole batch on its device."""
