"""Packages: `loading` serves every start, and `manager` the commands that change them."""
