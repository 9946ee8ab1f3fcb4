"""The approval dialog and the views of a proposal that it contains."""
