"""What a change of policy allows or forbids."""
