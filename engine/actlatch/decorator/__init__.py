"""`engine.action`: a function's call as a request, and back."""
