"""Finding ids that are other spellings of one another."""
