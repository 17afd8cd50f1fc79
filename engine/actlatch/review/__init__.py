"""What a reviewer looks at. Private."""
