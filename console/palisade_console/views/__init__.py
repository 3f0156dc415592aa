"""The pages. The `blueprint` of each module here is registered."""
