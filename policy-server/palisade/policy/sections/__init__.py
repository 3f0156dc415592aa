"""One reader for each kind of thing that a policy file defines."""
