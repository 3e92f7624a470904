"""What runs a step, in whichever process an executor puts it."""
