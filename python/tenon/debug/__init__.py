"""Finds the node that is at fault, and cuts a failing model down. The commands are its only API."""
