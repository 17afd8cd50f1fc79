"""Trying a policy out without sending anything."""
